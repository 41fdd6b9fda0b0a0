/* A preloaded PMPI layer that makes messages on one host take longer, as on a slower network. ADDED_LATENCY gives the
 * seconds that each message and each step of a reduction takes at least, and BANDWIDTH the bytes per second.
 *
 * A sender notes in shared memory when its message is due, and the receiver spins until then before it returns. That is right
 * for programs that name the source of each receive, post their receives in the order in which each partner sends, and use only
 * communicators with the ranks of MPI_COMM_WORLD. */
#include <mpi.h>
#include <stdlib.h>

enum { MAX_RANKS = 8, RING = 1024, MAX_PENDING = 64 };

static double latency, seconds_per_byte;
static int rank, ranks;
static MPI_Win window;
/* By sender, receiver and number: when each recent message is due. */
static volatile double (*due)[MAX_RANKS][RING];
static long sent[MAX_RANKS], posted[MAX_RANKS];
static struct {
    MPI_Request request;
    volatile double *due;
} pending[MAX_PENDING];

/* Open MPI counts MPI_Wtime from each process's own start, so the ranks agree on an origin. */
static double origin;
static double now(void) { return PMPI_Wtime() - origin; }

static void spin_until(double time) {
    while (now() < time) continue;
}

static int set_up(int status) {
    const char *added = getenv("ADDED_LATENCY"), *bandwidth = getenv("BANDWIDTH");
    latency = added ? strtod(added, NULL) : 0;
    seconds_per_byte = bandwidth ? 1 / strtod(bandwidth, NULL) : 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks > MAX_RANKS) return PMPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Aint bytes = rank == 0 ? MAX_RANKS * (MPI_Aint)sizeof *due : 0;
    int unit = 1;
    PMPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&due, &window);
    PMPI_Win_shared_query(window, 0, &bytes, &unit, (void *)&due);
    for (int round = 0; round < 10; round++) PMPI_Barrier(MPI_COMM_WORLD);
    origin = PMPI_Wtime();
    return status;
}

static void note_send(int count, MPI_Datatype type, int to) {
    int size;
    PMPI_Type_size(type, &size);
    if (to >= 0) due[rank][to][sent[to]++ % RING] = now() + (to == rank ? 0 : latency + seconds_per_byte * size * count);
}

/* Returns where the time of the next message from a rank will be, or null if there is no such rank. */
static volatile double *note_receive(int from) { return from < 0 ? NULL : &due[from][rank][posted[from]++ % RING]; }

static int after_arrival(int status, const volatile double *time) {
    if (time) spin_until(*time);
    return status;
}

static volatile double *take_pending(MPI_Request request) {
    for (int index = 0; index < MAX_PENDING; index++) {
        volatile double *time = pending[index].due;
        if (time && pending[index].request == request) {
            pending[index].due = NULL;
            return time;
        }
    }
    return NULL;
}

int MPI_Init(int *argc, char ***argv) { return set_up(PMPI_Init(argc, argv)); }

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    return set_up(PMPI_Init_thread(argc, argv, required, provided));
}

int MPI_Finalize(void) {
    PMPI_Win_free(&window);
    return PMPI_Finalize();
}

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
    note_send(count, datatype, dest);
    return PMPI_Send(buf, count, datatype, dest, tag, comm);
}

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request) {
    note_send(count, datatype, dest);
    return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm, MPI_Status *status) {
    return after_arrival(PMPI_Recv(buf, count, datatype, source, tag, comm, status), note_receive(source));
}

int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm, MPI_Request *request) {
    int status = PMPI_Irecv(buf, count, datatype, source, tag, comm, request), index = 0;
    while (index < MAX_PENDING && pending[index].due) index++;
    if (index == MAX_PENDING) return PMPI_Abort(comm, 1);
    pending[index].request = *request;
    pending[index].due = note_receive(source);
    return status;
}

int MPI_Sendrecv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag, void *recvbuf, int recvcount,
                 MPI_Datatype recvtype, int source, int recvtag, MPI_Comm comm, MPI_Status *status) {
    note_send(sendcount, sendtype, dest);
    int result = PMPI_Sendrecv(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount, recvtype, source, recvtag, comm, status);
    return after_arrival(result, note_receive(source));
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    volatile double *time = take_pending(*request);
    return after_arrival(PMPI_Wait(request, status), time);
}

int MPI_Waitall(int count, MPI_Request array_of_requests[], MPI_Status array_of_statuses[]) {
    volatile double *times[MAX_PENDING];
    if (count > MAX_PENDING) return PMPI_Abort(MPI_COMM_WORLD, 1);
    for (int index = 0; index < count; index++) times[index] = take_pending(array_of_requests[index]);
    int status = PMPI_Waitall(count, array_of_requests, array_of_statuses);
    for (int index = 0; index < count; index++) after_arrival(status, times[index]);
    return status;
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
    int status = PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
    for (int reached = 1; reached < ranks; reached *= 2) spin_until(now() + latency);
    return status;
}
