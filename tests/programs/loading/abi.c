/* Prints each size, offset and constant of mpi.h that popmeter relies on. The test compares these with popmeter's own
 * description of that ABI, which is written without any header. */
#define _GNU_SOURCE
#include <mpi.h>

#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>

#define NUMBER(name, value) printf(name " %ld\n", (long)(value))

/* Prints a predefined handle: by its symbol if it is the address of a global, as in Open MPI, and else by its value. */
static void handle(const char *name, size_t value) {
    Dl_info info;
    if (sizeof(MPI_Comm) == sizeof(void *) && dladdr((void *)value, &info)) printf("%s %s\n", name, info.dli_sname);
    else printf("%s %zu\n", name, value);
}

#define HANDLE(name, value) handle(name, (size_t)(value))

int main(void) {
#ifdef MPI_ABI_VERSION
    NUMBER("standard", MPI_ABI_VERSION);
    HANDLE("file_null", MPI_FILE_NULL);
    HANDLE("first_datatype", MPI_DATATYPE_NULL);
#endif
    NUMBER("handle_size", sizeof(MPI_Request));
    NUMBER("status_size", sizeof(MPI_Status));
    NUMBER("status_error", offsetof(MPI_Status, MPI_ERROR));
#if defined(MPI_ABI_VERSION)
    printf("status_arrival private\n");
#elif defined(OPEN_MPI)
    printf("status_arrival %zu %zu\n", offsetof(MPI_Status, _cancelled), offsetof(MPI_Status, _ucount));
#else
    printf("status_arrival %zu %zu\n", offsetof(MPI_Status, count_hi_and_cancelled), offsetof(MPI_Status, count_lo));
#endif
    NUMBER("status_source", offsetof(MPI_Status, MPI_SOURCE));
    NUMBER("status_tag", offsetof(MPI_Status, MPI_TAG));
    NUMBER("any_source", MPI_ANY_SOURCE);
    NUMBER("any_tag_is_negative", MPI_ANY_TAG < 0 && MPI_UNDEFINED < 0);
    NUMBER("lock_exclusive", MPI_LOCK_EXCLUSIVE);
    NUMBER("status_ignore", MPI_STATUS_IGNORE);
    NUMBER("statuses_ignore", MPI_STATUSES_IGNORE);
    NUMBER("in_place", MPI_IN_PLACE);
    NUMBER("proc_null", MPI_PROC_NULL);
    NUMBER("root", MPI_ROOT);
    NUMBER("err_in_status", MPI_ERR_IN_STATUS);
    NUMBER("cart", MPI_CART);
    NUMBER("graph", MPI_GRAPH);
    NUMBER("mode_noprecede", MPI_MODE_NOPRECEDE);
    NUMBER("mode_nosucceed", MPI_MODE_NOSUCCEED);
    NUMBER("thread_multiple", MPI_THREAD_MULTIPLE);
    HANDLE("comm_world", MPI_COMM_WORLD);
    HANDLE("comm_self", MPI_COMM_SELF);
    HANDLE("comm_null", MPI_COMM_NULL);
    HANDLE("byte", MPI_BYTE);
    HANDLE("datatype_null", MPI_DATATYPE_NULL);
    HANDLE("no_op", MPI_NO_OP);
    HANDLE("errors_return", MPI_ERRORS_RETURN);
    HANDLE("message_no_proc", MPI_MESSAGE_NO_PROC);
    return 0;
}
