/* Makes calls that MPI refuses, calls from callbacks, and requests that end in odd ways, on three ranks. It states its
 * counts through expect.h, and shows that popmeter counts and replays all of them. */
#include "expect.h"

#define REFUSED(function, ...) (visit(__func__, #function), REQUIRE(function(__VA_ARGS__) != MPI_SUCCESS))

static void shift(MPI_Comm comm) {
    CALL(MPI_Sendrecv, out, 1, MPI_INT, right, 0, in, 1, MPI_INT, left, 0, comm, MPI_STATUS_IGNORE), sent(4), received(4);
}

static void predefined_communicators_stay(void) {
    MPI_Comm world = WORLD, self = MPI_COMM_SELF;
    REFUSED(MPI_Comm_free, &world), REFUSED(MPI_Comm_free, &self);
    shift(WORLD);
    CALL(MPI_Barrier, MPI_COMM_SELF), exchanged(0, 0);
}

/* The call in this callback is nested in MPI_Comm_free. It must be in the event log, but is not counted. */
static int say_goodbye(MPI_Comm comm, int key, void *value, void *state) {
    (void)key, (void)value, (void)state;
    return MPI_Sendrecv(out, 1, MPI_INT, right, 0, in, 1, MPI_INT, left, 0, comm, MPI_STATUS_IGNORE);
}

static void a_callback_uses_the_communicator_that_is_being_freed(void) {
    MPI_Comm comm;
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, say_goodbye, &key, NULL);
    CALL(MPI_Comm_dup, WORLD, &comm);
    MPI_Comm_set_attr(comm, key, NULL);
    CALL(MPI_Comm_free, &comm);
}

/* So many communicators follow the freed one that one of them reuses its entry in popmeter's table. */
static void a_persistent_request_outlives_its_communicator(void) {
    enum { LATER = 600 };
    MPI_Comm comm, later[LATER];
    MPI_Request request;
    CALL(MPI_Comm_dup, WORLD, &comm);
    if (rank == 0) CALL(MPI_Send_init, out, 1, MPI_INT, 1, 0, comm, &request);
    if (rank == 1) CALL(MPI_Irecv, in, 1, MPI_INT, 0, 0, comm, &request);
    CALL(MPI_Comm_free, &comm);
    for (int i = 0; i < LATER; i++) CALL(MPI_Comm_dup, MPI_COMM_SELF, &later[i]);
    if (rank == 0) CALL(MPI_Start, &request), sent(4), WAIT(&request), CALL(MPI_Request_free, &request);
    if (rank == 1) WAIT(&request), received(4);
    for (int i = 0; i < LATER; i++) CALL(MPI_Comm_free, &later[i]);
}

/* Polls a request without freeing it, and returns whether it was cancelled. */
static int look_until_complete(MPI_Request request) {
    MPI_Status status;
    int flag = 0;
    while (!flag) CALL(MPI_Request_get_status, request, &flag, &status);
    MPI_Test_cancelled(&status, &flag);
    return flag;
}

static void requests_are_looked_at_and_then_freed(void) {
    MPI_Request request;
    CALL(MPI_Irecv, in, 9, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, &request);
    CALL(MPI_Send, out, 2, MPI_INT, right, 7, WORLD), sent(8);
    REQUIRE(!look_until_complete(request));
    CALL(MPI_Request_free, &request), received(8);

    CALL(MPI_Irecv, in, 9, MPI_INT, left, 0, WORLD, &request), CALL(MPI_Cancel, &request);
    REQUIRE(look_until_complete(request));
    CALL(MPI_Request_free, &request), BARRIER();

    /* Only some libraries can cancel a send. */
    MPI_Status status;
    int is_complete, is_cancelled = 0;
    CALL(MPI_Issend, out, 1, MPI_INT, rank, 8, WORLD, &request);
    CALL(MPI_Probe, rank, 8, WORLD, &status), CALL(MPI_Cancel, &request);
    CALL(MPI_Request_get_status, request, &is_complete, &status);
    if (is_complete) MPI_Test_cancelled(&status, &is_cancelled);
    if (!is_cancelled) CALL(MPI_Recv, in, 1, MPI_INT, rank, 8, WORLD, &status), received(4);
    if (!is_cancelled) last_call = "MPI_Issend", sent(4), look_until_complete(request);
    CALL(MPI_Request_free, &request);
    shift(WORLD);
}

/* The standard requires one order of collective calls on all ranks, but the libraries accept this program. */
static void ranks_interleave_two_kinds_of_collective_differently(void) {
    MPI_Request request;
    if (rank > 0) BARRIER(), work(20);
    CALL(MPI_Iallreduce, out, in, 1, MPI_INT, MPI_BAND, WORLD, &request), exchanged_as(4, 12, 12);
    if (rank == 0) BARRIER();
    WAIT(&request);
}

int main(int argc, char **argv) {
    begin(argc, argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    predefined_communicators_stay();
    a_callback_uses_the_communicator_that_is_being_freed();
    a_persistent_request_outlives_its_communicator();
    requests_are_looked_at_and_then_freed();
    ranks_interleave_two_kinds_of_collective_differently();
    return end();
}
