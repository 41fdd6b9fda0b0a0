/* Marks regions of a program for popmeter, and stops and starts its measurement.
 *
 * Link with -lpopmeter_stub. The program then runs as before, and these calls take effect under `popmeter run`.
 * They act on the calling thread, and on the OpenMP teams that it forks meanwhile. */
#ifndef POPMETER_H
#define POPMETER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Regions nest. The name is copied. */
void popmeter_region_begin(const char *name);
void popmeter_region_end(const char *name);

/* For a name that does not end in a zero. */
void popmeter_region_begin_sized(const char *name, size_t length);
void popmeter_region_end_sized(const char *name, size_t length);

/* What happens between a stop and the next start is left out of reports. */
void popmeter_stop(void);
void popmeter_start(void);

#ifdef __cplusplus
}

namespace popmeter {

/* A region that lasts as long as this object, which must not outlive the name. */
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
