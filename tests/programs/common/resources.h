/* Measures the memory, descriptors and timers that the process holds, for the programs that look for leaks. */
#ifndef RESOURCES_H
#define RESOURCES_H

#include <dirent.h>
#include <malloc.h>

#include "support.h"

/* Returns the number of lines in `file` that begin with `start`. */
static inline long count_lines(const char *file, const char *start) {
    char line[512];
    long count = 0;
    FILE *in = fopen(file, "r");
    REQUIRE(in != NULL);
    while (fgets(line, sizeof line, in)) count += strncmp(line, start, strlen(start)) == 0;
    fclose(in);
    return count;
}

static inline long count_entries(const char *path) {
    long count = 0;
    DIR *directory = opendir(path);
    REQUIRE(directory != NULL);
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

/* Returns the bytes in use on malloc's heap, plus the touched pages of anonymous mappings, which is where popmeter
 * allocates. */
static inline long memory_in_use(void) {
    char line[512];
    long bytes = (long)mallinfo2().uordblks;
    int is_nameless = 0;
    FILE *in = fopen("/proc/self/smaps", "r");
    REQUIRE(in != NULL);
    while (fgets(line, sizeof line, in)) {
        const char *space = strchr(line, ' ');
        /* The first line of a mapping has no colon after its first word. */
        if (space && space[-1] != ':') is_nameless = !strpbrk(line, "/[");
        else if (is_nameless && strncmp(line, "Anonymous:", 10) == 0) bytes += 1024 * strtol(line + 10, NULL, 10);
    }
    fclose(in);
    return bytes;
}

#endif
