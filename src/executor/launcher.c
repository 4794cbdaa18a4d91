// Runs steps from one file, and writes what they leave to another. A step is a count of segments, then each
// one's address, size and bytes. Only the pages under them are mapped.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void hemi_run_frames(void *frame);

struct segment {
    uint64_t address, size;
};

static void require(int holds, const char *what) {
    if (holds) return;
    perror(what);
    exit(1);
}

// Maps the pages of a segment, from its end down to what is mapped already.
static void map(struct segment segment, uint64_t *lowest) {
    uint64_t start = segment.address & -(uint64_t)sysconf(_SC_PAGESIZE);
    if (*lowest == 0) *lowest = segment.address + segment.size;
    if (start >= *lowest) return;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    require(mmap((void *)start, *lowest - start, PROT_READ | PROT_WRITE, flags, -1, 0) == (void *)start, "mmap");
    *lowest = start;
}

// The linker sends the call of `main` here, as the module may have a `main` of its own.
int __wrap_main(int count, char **arguments) {
    enum { MOST_SEGMENTS = 256 };
    static struct segment segments[MOST_SEGMENTS];
    static uint64_t lowest[MOST_SEGMENTS];
    require(count == 3, "two files are needed");
    FILE *input = fopen(arguments[1], "rb"), *output = fopen(arguments[2], "wb");
    require(input && output, "fopen");
    for (uint64_t used; fread(&used, sizeof used, 1, input) == 1;) {
        require(used <= MOST_SEGMENTS, "too many arrays");
        for (uint64_t k = 0; k < used; k++) {
            require(fread(&segments[k], sizeof *segments, 1, input) == 1, "fread");
            map(segments[k], &lowest[k]);
            require(fread((void *)segments[k].address, segments[k].size, 1, input) == 1, "fread");
        }
        hemi_run_frames((void *)segments[0].address);
        for (uint64_t k = 0; k < used; k++)
            require(fwrite((void *)segments[k].address, segments[k].size, 1, output) == 1, "fwrite");
        // After a crash, the file's length tells which step it was.
        require(fflush(output) == 0, "fflush");
    }
    return 0;
}
