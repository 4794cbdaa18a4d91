// A function that calls setjmp keeps a frame for each call of itself.
#include <setjmp.h>
#include <stdio.h>

static jmp_buf marks[4];

__attribute__((noinline)) int descend(int n) {
    if (setjmp(marks[n])) return n;
    if (n == 0) longjmp(marks[2], 1);
    return descend(n - 1) + 10;
}

int main(void) { printf("%d\n", descend(3)); }
