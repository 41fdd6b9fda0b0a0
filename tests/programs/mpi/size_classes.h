/* The classes by which popmeter counts the sizes of messages, for the programs that keep a tally. */
#ifndef SIZE_CLASSES_H
#define SIZE_CLASSES_H

/* Returns the name of the metric that counts a message of this size. */
static inline const char *size_metric(long bytes) {
    if (bytes == 0) return "popmeter_messages_0";
    if (bytes < 8) return "popmeter_messages_1";
    if (bytes < 64) return "popmeter_messages_8";
    if (bytes < 512) return "popmeter_messages_64";
    if (bytes < 4L << 10) return "popmeter_messages_512";
    if (bytes < 32L << 10) return "popmeter_messages_4k";
    if (bytes < 256L << 10) return "popmeter_messages_32k";
    if (bytes < 2L << 20) return "popmeter_messages_256k";
    if (bytes < 16L << 20) return "popmeter_messages_2m";
    return bytes < 128L << 20 ? "popmeter_messages_16m" : "popmeter_messages_128m";
}

static inline long larger(long one, long other) { return one > other ? one : other; }

#endif
