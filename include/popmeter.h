/* Marks regions of a program for popmeter, and stops and starts its measurement.
 *
 * Link with -lpopmeter_stub. These calls then do nothing in a normal run, and take effect under `popmeter run`.
 * Each call acts on the calling thread, and on the OpenMP teams that this thread forks while it is in effect. */
#ifndef POPMETER_H
#define POPMETER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Begin and end a named region, which appears in the call tree. Regions must nest: end the innermost one first.
 * popmeter copies the name, so the string need not outlive the call. */
void popmeter_region_begin(const char *name);
void popmeter_region_end(const char *name);

/* These do the same for a name of `length` bytes that need not be null-terminated. */
void popmeter_region_begin_sized(const char *name, size_t length);
void popmeter_region_end_sized(const char *name, size_t length);

/* Reports leave out everything between a call of popmeter_stop and the next call of popmeter_start. */
void popmeter_stop(void);
void popmeter_start(void);

#ifdef __cplusplus
}

namespace popmeter {

/* Begins a region when it is constructed, and ends it when it is destroyed. `name` must stay valid until then. */
class Region {
public:
    __attribute__((no_instrument_function)) explicit Region(const char *name) : name_(name) {
        popmeter_region_begin(name);
    }
    __attribute__((no_instrument_function)) ~Region() { popmeter_region_end(name_); }
    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;

private:
    const char *name_;
};

} // namespace popmeter
#endif

#endif
