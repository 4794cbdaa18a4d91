// Pointers of any width, in data, in structs, as integers and among variable arguments.
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node { char tag; struct node *next; long long value; };
struct pair { const char *name; int (*apply)(int); };
struct point { float x, y; };
struct big { long a[5]; };

static int twice(int x) { return 2 * x; }
static int square(int x) { return x * x; }
static const struct pair pairs[] = {{"twice", twice}, {"square", square}};
static int numbers[4] = {1, 2, 3, 4};
int *middle = numbers + 2;
uintptr_t as_integer = (uintptr_t)&numbers[1];
static int started;

__attribute__((constructor)) static void start(void) { started = 1; }
__attribute__((destructor)) static void finish(void) { puts("finished"); }

__attribute__((noinline)) struct point scale(struct point p, float by) { return (struct point){p.x * by, p.y * by}; }

__attribute__((noinline)) static long change(struct big copy) { return copy.a[4] += 10; }

__attribute__((noinline)) static long long mixed(int count, ...) {
    va_list list, again;
    va_start(list, count);
    va_copy(again, list);
    long long sum = va_arg(list, int);
    sum += va_arg(list, long long);
    sum += strlen(va_arg(list, char *));
    sum += (long long)va_arg(list, double);
    sum += va_arg(list, struct big).a[4];
    sum += count * va_arg(again, int);
    va_end(again);
    va_end(list);
    return sum;
}

int main(int argc, char **argv) {
    struct node *list = NULL;
    for (int i = 0; i < 5; i++) {
        struct node *node = malloc(sizeof *node);
        *node = (struct node){'a' + i, list, 1LL << (10 * i)};
        list = node;
    }
    for (struct node *node = list; node; node = node->next) printf("%c %lld\n", node->tag, node->value);
    for (int i = 0; i < 2; i++) printf("%s %d\n", pairs[i].name, pairs[i].apply(argc + 6));
    char *none = (char *)-1, *all[argc + 2];
    for (int i = 0; i < argc + 2; i++) all[i] = (char *)numbers + i;
    printf("%d %d %ld %d\n", middle[-1], *(int *)as_integer, (long)(all[argc + 1] - all[0]), (intptr_t)none == -1);
    struct big big = {{1, 2, 3, 4, 5}};
    long changed = change(big);
    printf("%ld %lld\n", changed, mixed(3, 2, 1LL << 40, "four", 8.5, big));
    printf("%g %d %d\n", scale((struct point){1, 2}, 1.5f).y, started, argv[argc] == NULL);
}
