// The C library functions that the interpreter supplies.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) puts(arguments[i]);
    if (count > 1) exit(count);

    int *numbers = calloc(4, sizeof(int));
    numbers[1] = -42, numbers[2] = 255, numbers[3] = 70000;
    for (int *n = numbers; n < numbers + 4; n++)
        printf("[%d|%5i|%-5d|%+05d|%.3d|%u|%#x|%#X|%#o|%hhd|%hu|%lld|%*d|%.0d]\n", *n, *n, *n, *n, *n, *n, *n, *n, *n, *n, *n, *n * 1000000000ll, -4, *n, *n);
    free(numbers);
    const double samples[] = {0, -0.5, 1234.5678, 1e-5, 1e21, 999999.5, 100000, INFINITY};
    for (int i = 0; i < 8; i++) {
        double x = samples[i];
        printf("[%f|%.0f|%#.0f|%10.2e|%E|%g|%.3g|%G|%08.2f|% .1f|%.17g]\n", x, x, x, x, x, x, x, x, x, x, atan2(x, 3));
    }
    printf("%s|%6.2s|%c|%%|%zu|%d", "text", "text", 'x', strlen(arguments[0]) * 0, strcmp(arguments[0], "") > 0);
    putchar('\n');
}
