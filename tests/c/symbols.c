// Every kind of symbol and section, and atomics and thread-local data under several threads.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

extern int missing_data __attribute__((weak));
extern int missing_function(void) __attribute__((weak));
__attribute__((weak)) int replaceable(void) { return 11; }
__attribute__((visibility("hidden"))) int hidden[3] = {1, 2, 3};
long zeroed[5000];
_Alignas(8192) char page[3] = "ab";
int (*const relocated[])(const char *, const char *) = {strcmp, strcoll};
int *const volatile inside = &hidden[2];

_Thread_local long own = 5;
static _Thread_local _Alignas(64) char own_bytes[100];

static _Atomic long sum, locked;
static _Atomic unsigned char bits;
static _Atomic unsigned short wraps;
static _Atomic int lock;
static long guarded;

static void *work(void *argument) {
    long number = (long)argument;
    for (int i = 0; i < 20001; i++) {
        own += number;
        own_bytes[i % 100]++;
        atomic_fetch_add(&sum, 3);
        atomic_fetch_sub(&wraps, 1);
        atomic_fetch_xor(&bits, 1 << number);
        for (long seen = locked; !atomic_compare_exchange_weak(&locked, &seen, seen + 2);) {}
        if (i % 1000 == 0) {
            while (atomic_exchange(&lock, 1)) {}
            guarded++;
            atomic_store_explicit(&lock, 0, memory_order_release);
        }
    }
    char *volatile address = own_bytes;
    return (void *)(own + own_bytes[0] + (long)address % 64);
}

int main(void) {
    char *volatile address = page;
    printf("%d %d %d\n", &missing_data == 0, missing_function == 0, replaceable());
    printf("%d %ld %s %ld\n", *inside, zeroed[4999], page, (long)address % 8192);
    printf("%d\n", relocated[*inside - 3] == strcmp && relocated[*inside - 2]("a", "a") == 0);

    pthread_t threads[3];
    for (long number = 0; number < 3; number++) pthread_create(&threads[number], 0, work, (void *)number);
    for (int number = 0; number < 3; number++) {
        void *result;
        pthread_join(threads[number], &result);
        printf("%ld\n", (long)result);
    }
    atomic_thread_fence(memory_order_seq_cst);
    printf("%ld %ld %ld %d %d %ld\n", own, sum, locked, bits, wraps, guarded);
    printf("%d ", atomic_fetch_and(&bits, 6));
    printf("%ld ", atomic_fetch_or(&sum, 1L << 40));
    wraps = 9;
    printf("%d %ld %d\n", bits, sum, wraps);
}
