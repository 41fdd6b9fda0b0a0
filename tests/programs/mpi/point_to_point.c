/* Makes every kind of send, receive, probe and completion around a ring of three ranks, and states its counts through
 * expect.h. It shows that popmeter counts the bytes that really move, at the call that completes a receive. */
#include "expect.h"

static MPI_Request requests[40];
static MPI_Status statuses[40];
static int flag, number, indices[40];

#define POST(request) SIZED(MPI_Irecv, in, 100, MPI_DOUBLE, left, 0, WORLD, request)
#define FINISH(bytes) (WAIT(&requests[0]), received(bytes))

/* Sends `count` integers with each of the three calls of one send mode. The barrier ensures that the receive is
 * posted. */
#define SEND_MODE(blocking, immediate, persistent, count)                               \
    POST(&requests[0]), BARRIER();                                                      \
    SIZED(blocking, out, count, MPI_INT, right, 0, WORLD), sent(4L * (count));          \
    FINISH(4L * (count)), POST(&requests[0]), BARRIER();                                \
    SIZED(immediate, out, count, MPI_INT, right, 0, WORLD, &requests[1]);               \
    sent(4L * (count)), WAIT(&requests[1]), FINISH(4L * (count));                       \
    POST(&requests[0]), BARRIER();                                                      \
    SIZED(persistent, out, count, MPI_INT, right, 0, WORLD, &requests[1]);              \
    CALL(MPI_Start, &requests[1]), sent(4L * (count));                                  \
    WAIT(&requests[1]), FINISH(4L * (count)), CALL(MPI_Request_free, &requests[1])

static FRAME void send_modes(void) {
    static char buffer[10000];
    void *detached;
    Count size;
    MPI_Buffer_attach(buffer, sizeof buffer);
    SEND_MODE(MPI_Send, MPI_Isend, MPI_Send_init, 2);
    SEND_MODE(MPI_Bsend, MPI_Ibsend, MPI_Bsend_init, 4);
    SEND_MODE(MPI_Ssend, MPI_Issend, MPI_Ssend_init, 0);
    SEND_MODE(MPI_Rsend, MPI_Irsend, MPI_Rsend_init, 6);
    SIZED(MPI_Buffer_detach, &detached, &size);
}

static FRAME void shorter_than_posted(void) {
    SIZED(MPI_Sendrecv, out, rank, MPI_DOUBLE, right, 0, in, 100, MPI_DOUBLE, MPI_ANY_SOURCE, 0, WORLD, statuses);
    sent(8L * rank), received(8L * left);
    REQUIRE(statuses[0].MPI_SOURCE == left);
    SIZED(MPI_Sendrecv_replace, in, 5, MPI_DOUBLE, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE), sent(40), received(40);
#if MPI_VERSION >= 4
    SIZED(MPI_Isendrecv, out, 3, MPI_DOUBLE, right, 0, in, 3, MPI_DOUBLE, left, 0, WORLD, requests), sent(24);
    FINISH(24);
    SIZED(MPI_Isendrecv_replace, in, 2, MPI_DOUBLE, right, 0, left, 0, WORLD, requests), sent(16);
    FINISH(16);
#endif
}

/* Calls on MPI_PROC_NULL, cancelled receives and null requests must count no message. */
static FRAME void nothing_moves(void) {
    MPI_Message message;
    SIZED(MPI_Send, out, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    SIZED(MPI_Recv, in, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    SIZED(MPI_Irecv, in, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    SIZED(MPI_Isend, out, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    SIZED(MPI_Irecv, in, 9, MPI_INT, left, 77, WORLD, &requests[2]);
    CALL(MPI_Cancel, &requests[2]);
    CALL(MPI_Mprobe, MPI_PROC_NULL, 0, WORLD, &message, statuses);
    SIZED(MPI_Imrecv, in, 9, MPI_INT, &message, &requests[3]);
    CALL(MPI_Waitall, 4, requests, statuses);
    CALL(MPI_Waitany, 4, requests, &number, statuses);
    CALL(MPI_Waitsome, 4, requests, &number, indices, statuses);
    CALL(MPI_Waitall, 0, NULL, statuses);
}

static FRAME void probes(void) {
    MPI_Message message;
    for (int i = 0; i < 3; i++) SIZED(MPI_Isend, out, i + 1, MPI_DOUBLE, right, 0, WORLD, &requests[i + 1]), sent(8L * (i + 1));
    CALL(MPI_Probe, left, 0, WORLD, MPI_STATUS_IGNORE);
    CALL(MPI_Iprobe, left, 0, WORLD, &flag, MPI_STATUS_IGNORE);
    SIZED(MPI_Recv, in, 100, MPI_DOUBLE, left, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE), received(8);
    CALL(MPI_Mprobe, left, 0, WORLD, &message, MPI_STATUS_IGNORE);
    SIZED(MPI_Mrecv, in, 100, MPI_DOUBLE, &message, MPI_STATUS_IGNORE), received(16);
    do CALL(MPI_Improbe, left, 0, WORLD, &flag, &message, MPI_STATUS_IGNORE);
    while (!flag);
    SIZED(MPI_Imrecv, in, 100, MPI_DOUBLE, &message, &requests[0]);
    do CALL(MPI_Request_get_status, requests[0], &flag, MPI_STATUS_IGNORE);
    while (!flag);
    FINISH(24);
    CALL(MPI_Waitall, 3, &requests[1], statuses);
}

/* Posts twenty receives, and then twenty small sends, to which MPI gives one and the same handle as they complete at
 * once. Message i has i + 1 bytes. */
static FRAME void post_many(void) {
    for (int i = 0; i < 20; i++) SIZED(MPI_Irecv, &in[4L * i], 32, MPI_BYTE, left, i, WORLD, &requests[i]);
    for (int i = 0; i < 20; i++) SIZED(MPI_Isend, out, i + 1, MPI_BYTE, right, i, WORLD, &requests[20 + i]), sent(i + 1);
}

/* States the bytes of the request with this index, if it is one of the receives of post_many. */
static void completed(int index) {
    if (index >= 0 && index < 20) received(index + 1);
}

/* Completes the requests of post_many with each of the seven wait and test calls. */
static FRAME void completions(MPI_Status *many, MPI_Status *one) {
    post_many();
    CALL(MPI_Waitall, 40, requests, many);
    for (int i = 0; i < 40; i++) completed(i);
    post_many();
    do CALL(MPI_Testall, 40, requests, &flag, many);
    while (!flag);
    for (int i = 0; i < 40; i++) completed(i);
    post_many();
    for (int i = 0; i < 40; i += flag) CALL(MPI_Test, &requests[i], &flag, one), completed(flag ? i : -1);
    post_many();
    for (int i = 0; i < 40; i++) CALL(MPI_Waitany, 40, requests, &number, one), completed(number);
    post_many();
    for (int i = 0; i < 40; i += flag) CALL(MPI_Testany, 40, requests, &number, &flag, one), completed(flag ? number : -1);
    post_many();
    for (int done = 0; done < 40; done += number) {
        CALL(MPI_Waitsome, 40, requests, &number, indices, many);
        for (int i = 0; i < number; i++) completed(indices[i]);
    }
    post_many();
    for (int done = 0; done < 40; done += number) {
        CALL(MPI_Testsome, 40, requests, &number, indices, many);
        for (int i = 0; i < number; i++) completed(indices[i]);
    }
}

/* Frees the datatype of persistent requests early, so that its handle is reused for another size. Waiting for an
 * inactive request must count nothing, and a send whose request is freed must still count. */
static FRAME void persistent(void) {
    for (int length = 1; length <= 3; length++) {
        MPI_Datatype type;
        MPI_Type_vector(length, 1, 2, MPI_DOUBLE, &type);
        MPI_Type_commit(&type);
        SIZED(MPI_Recv_init, in, 10, type, left, 0, WORLD, &requests[0]);
        SIZED(MPI_Send_init, out, 2, type, right, 0, WORLD, &requests[1]);
        MPI_Type_free(&type);
        for (int round = 0; round < 3; round++) {
            CALL(MPI_Startall, 2, requests), sent(16L * length);
            CALL(MPI_Waitall, 2, requests, statuses), received(16L * length);
        }
        WAIT(&requests[0]);
        CALL(MPI_Request_free, &requests[0]), CALL(MPI_Request_free, &requests[1]);
    }
    SIZED(MPI_Isend, out, 1, MPI_DOUBLE, right, 0, WORLD, requests), sent(8);
    CALL(MPI_Request_free, requests);
    SIZED(MPI_Recv, in, 1, MPI_DOUBLE, left, 0, WORLD, MPI_STATUS_IGNORE), received(8);
}

static FRAME void partitioned(void) {
#if MPI_VERSION >= 4
    int last = 3;
    CALL(MPI_Precv_init, in, 4, 5, MPI_DOUBLE, left, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    CALL(MPI_Psend_init, out, 4, 5, MPI_DOUBLE, right, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 2; round++) {
        CALL(MPI_Startall, 2, requests), sent(160);
        CALL(MPI_Pready, 0, requests[1]), CALL(MPI_Pready_range, 1, 2, requests[1]);
        CALL(MPI_Pready_list, 1, &last, requests[1]), CALL(MPI_Parrived, requests[0], 0, &flag);
        CALL(MPI_Waitall, 2, requests, statuses), received(160);
    }
    CALL(MPI_Request_free, &requests[0]), CALL(MPI_Request_free, &requests[1]);
#endif
}

/* Error codes must reach the program unchanged, and a failed call must count no message. */
static FRAME void errors(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    visit(__func__, "MPI_Send"), REQUIRE(MPI_Send(out, 1, NO_TYPE, right, 0, WORLD) != MPI_SUCCESS);
    visit(__func__, "MPI_Waitall"), REQUIRE(MPI_Waitall(-1, requests, statuses) != MPI_SUCCESS);
#ifdef OPEN_MPI
    /* With MPI_THREAD_MULTIPLE, Open MPI 4.1 hangs in what follows, also without popmeter. */
    MPI_Query_thread(&number);
    if (number == MPI_THREAD_MULTIPLE) return;
#endif
    CALL(MPI_Irecv, in, 1, MPI_DOUBLE, left, 1, WORLD, &requests[0]);
    CALL(MPI_Irecv, &in[10], 1, MPI_DOUBLE, left, 2, WORLD, &requests[1]);
    CALL(MPI_Send, out, 1, MPI_DOUBLE, right, 1, WORLD), sent(8);
    CALL(MPI_Send, out, 2, MPI_DOUBLE, right, 2, WORLD), sent(16);
    visit(__func__, "MPI_Waitall"), REQUIRE(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS), received(8);
    REQUIRE(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR != MPI_SUCCESS);
}

/* Moves more than 2^32 bytes in total, which would overflow a 32-bit sum. */
static FRAME void gigabytes(void) {
    enum { BYTES = 1 << 26 };
    char *data = rank == 0 ? calloc(2, BYTES) : NULL;
    for (int round = 0; data && round < 65; round++) {
        SIZED(MPI_Sendrecv, data, BYTES, MPI_BYTE, 0, 0, data + BYTES, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF, statuses);
        sent(BYTES), received(BYTES);
    }
    free(data);
}

int main(int argc, char **argv) {
    begin(argc, argv);
    send_modes();
    shorter_than_posted();
    nothing_moves();
    probes();
    completions(statuses, statuses);
    completions(MPI_STATUSES_IGNORE, MPI_STATUS_IGNORE);
    persistent();
    partitioned();
    errors();
    gigabytes();
    return end();
}
