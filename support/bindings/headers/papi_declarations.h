/* The input from which bindgen generates counters/src/papi/declarations.rs. */
#include <papi.h>
#include <stddef.h>

/* popmeter finds PAPI's functions with dlsym, so it needs their pointer types and not their declarations. */
#define POINTER_TYPE(function) typedef __typeof__(&function) function##_fn
POINTER_TYPE(PAPI_library_init);
POINTER_TYPE(PAPI_thread_init);
POINTER_TYPE(PAPI_register_thread);
POINTER_TYPE(PAPI_unregister_thread);
POINTER_TYPE(PAPI_event_name_to_code);
POINTER_TYPE(PAPI_create_eventset);
POINTER_TYPE(PAPI_add_event);
POINTER_TYPE(PAPI_start);
POINTER_TYPE(PAPI_read);
POINTER_TYPE(PAPI_stop);
POINTER_TYPE(PAPI_cleanup_eventset);
POINTER_TYPE(PAPI_destroy_eventset);
POINTER_TYPE(PAPI_strerror);
POINTER_TYPE(PAPI_get_component_info);

/* The layout of PAPI_component_info_t changes between PAPI's versions, but only after the start of this field, which
 * is the only one that popmeter reads. So the structure stays opaque, and just the field's offset is generated. */
static const size_t DISABLED_REASON_OFFSET = offsetof(PAPI_component_info_t, disabled_reason);
