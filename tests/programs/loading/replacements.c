/* A library of the program's that replaces functions which popmeter exports too. With -DVENDOR_MATHS, it is instead a
 * vendor's maths library, which the first is linked with ahead of glibc's. */
#include <dlfcn.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#ifdef VENDOR_MATHS
double exp(double x) { return 1 + x; }
#else
int function_entries;

void __cyg_profile_func_enter(void *function, void *caller) { function_entries += function != NULL && caller != NULL; }

void __cyg_profile_func_exit(void *function, void *caller) { (void)function, (void)caller; }

int printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = fputs("[log] ", stdout) + vprintf(format, arguments);
    va_end(arguments);
    return length;
}

/* The C library's fprintf does not call this. */
int vfprintf(FILE *stream, const char *format, va_list arguments) {
    (void)format, (void)arguments;
    return fputs("[not for fprintf]\n", stream);
}

double library_exp(double x) { return exp(x); }

void *library_dlopen(const char *name) {
    /* This keeps the call from becoming a jump, after which the loader would see the program as the caller. */
    void *volatile handle = dlopen(name, RTLD_NOW);
    return handle;
}
#endif
