/* The point-to-point steps of random.c. */
#ifndef RANDOM_MESSAGES_H
#define RANDOM_MESSAGES_H

#include "random.h"

/* Each step of each thread has TAGS tags to itself. */
enum { MAX_MESSAGES = 12, TAGS = 32, MAX_REQUESTS = 2 * MAX_MESSAGES + 1 };
enum { SEND, SSEND, BSEND, ISEND, ISSEND, IBSEND, SEND_INIT, SEND_MODES };
/* The modes from RECV on start only after the rank's own sends, so the sends that match them must not block. */
enum { IRECV, ANY_SOURCE, RECV_INIT, RECV, PROBE, MPROBE, IMPROBE, RECEIVE_MODES };

typedef struct {
    /* A message has `count` elements of `width` integers, and its receive has room for `slack` integers more. */
    int from, to, tag, count, width, slack, send, receive;
    int *out, *in;
} Message;

typedef struct {
    int count;
    MPI_Request handles[MAX_REQUESTS];
    /* The bytes that each request will receive, or -1 if it receives nothing. */
    long bytes[MAX_REQUESTS];
} Requests;

static MPI_Request *new_request(Requests *requests, long bytes) {
    requests->bytes[requests->count] = bytes;
    return &requests->handles[requests->count++];
}

/* Completes all requests with one of the eight wait and test calls, and frees the persistent ones. */
static void complete(Dice *dice, Requests *requests) {
    MPI_Status room[MAX_REQUESTS];
    const int style = roll(dice, 8), is_ignored = roll(dice, 2), count = requests->count;
    MPI_Status *one = is_ignored ? MPI_STATUS_IGNORE : room, *many = is_ignored ? MPI_STATUSES_IGNORE : room;
    MPI_Request *handles = requests->handles;
    for (int done = 0, now = 0, flag = 0, indices[MAX_REQUESTS]; done < count; done += now) {
        for (int i = 0; i < count; i++) indices[i] = done + i;
        switch (style) {
        case 0: CALL(MPI_Wait, &handles[done], one), now = 1; break;
        case 1: CALL(MPI_Test, &handles[done], &flag, one), now = flag; break;
        case 2: CALL(MPI_Waitall, count, handles, many), now = count; break;
        case 3: CALL(MPI_Testall, count, handles, &flag, many), now = flag ? count : 0; break;
        case 4: CALL(MPI_Waitany, count, handles, indices, one), now = 1; break;
        case 5: CALL(MPI_Testany, count, handles, indices, &flag, one), now = flag; break;
        case 6: CALL(MPI_Waitsome, count, handles, &now, indices, many); break;
        default: CALL(MPI_Testsome, count, handles, &now, indices, many);
        }
        REQUIRE(now >= 0 && (now == 0 || indices[0] >= 0));
        for (int i = 0; i < now; i++)
            if (requests->bytes[indices[i]] >= 0) received(requests->bytes[indices[i]]);
    }
    for (int i = 0; i < count; i++)
        if (handles[i] != MPI_REQUEST_NULL) CALL(MPI_Request_free, &handles[i]);
}

static Message random_message(Dice *dice, int size, int first_tag, int index) {
    Message m = {.from = roll(dice, size), .to = roll(dice, size), .width = 1 + roll(dice, 3), .slack = roll(dice, 3)};
    m.receive = roll(dice, RECEIVE_MODES);
    m.send = m.receive >= RECV ? BSEND + roll(dice, SEND_MODES - BSEND) : roll(dice, SEND_MODES);
    const int is_large = roll(dice, 12) == 0 && m.send != BSEND && m.send != IBSEND;
    m.count = is_large ? 20000 : roll(dice, 6);
    m.tag = first_tag + (m.receive == ANY_SOURCE ? 4 + index : 2 * (m.receive >= RECV) + roll(dice, 2));
    /* No persistent send goes to MPI_PROC_NULL, since MPICH 4.0 takes such a request for inactive even once it is
     * started. */
    if (roll(dice, 16) == 0 && m.send != SEND_INIT) m.to = MPI_PROC_NULL;
    return m;
}

static int room_for(const Message *m) { return m->count * m->width + m->slack; }
static long bytes_of(const Message *m) { return 4L * m->count * m->width; }

static void send_message(Message *m, MPI_Comm comm, Requests *requests) {
    MPI_Datatype type = MPI_INT;
    if (m->width > 1) MPI_Type_vector(m->width, 1, 2, MPI_INT, &type), MPI_Type_commit(&type);
    const int span = 2 * m->count * m->width + 1;
    m->out = fill(malloc(span * sizeof(int)), span, m->from + m->count);
    MPI_Request *request = m->send >= ISEND ? new_request(requests, -1) : NULL;
#define MESSAGE m->out, m->count, type, m->to, m->tag, comm
    switch (m->send) {
    case SEND: CALL(MPI_Send, MESSAGE); break;
    case SSEND: CALL(MPI_Ssend, MESSAGE); break;
    case BSEND: CALL(MPI_Bsend, MESSAGE); break;
    case ISEND: CALL(MPI_Isend, MESSAGE, request); break;
    case ISSEND: CALL(MPI_Issend, MESSAGE, request); break;
    case IBSEND: CALL(MPI_Ibsend, MESSAGE, request); break;
    default: CALL(MPI_Send_init, MESSAGE, request), CALL(MPI_Start, request);
    }
    if (m->to != MPI_PROC_NULL) sent(bytes_of(m));
    if (m->width > 1) MPI_Type_free(&type);
}

static void receive_message(Message *m, MPI_Comm comm, Requests *requests) {
    MPI_Message matched;
    MPI_Status status;
    int found = 0;
    const int is_blocking = m->receive >= RECV && m->receive != IMPROBE;
    MPI_Request *request = is_blocking ? NULL : new_request(requests, bytes_of(m));
    m->in = calloc(room_for(m) + 1, sizeof(int));
#define ROOM m->in, room_for(m), MPI_INT
    switch (m->receive) {
    case IRECV: CALL(MPI_Irecv, ROOM, m->from, m->tag, comm, request); break;
    case ANY_SOURCE: CALL(MPI_Irecv, ROOM, MPI_ANY_SOURCE, m->tag, comm, request); break;
    case RECV_INIT: CALL(MPI_Recv_init, ROOM, m->from, m->tag, comm, request), CALL(MPI_Startall, 1, request); break;
    case RECV: CALL(MPI_Recv, ROOM, m->from, m->tag, comm, MPI_STATUS_IGNORE); break;
    case PROBE:
        CALL(MPI_Probe, m->from, m->tag, comm, &status);
        MPI_Get_count(&status, MPI_INT, &found), absorb(&found, 1);
        CALL(MPI_Recv, ROOM, status.MPI_SOURCE, status.MPI_TAG, comm, &status);
        break;
    case MPROBE:
        CALL(MPI_Mprobe, m->from, m->tag, comm, &matched, MPI_STATUS_IGNORE);
        CALL(MPI_Mrecv, ROOM, &matched, &status);
        break;
    default:
        while (!found) CALL(MPI_Improbe, m->from, m->tag, comm, &found, &matched, &status);
        CALL(MPI_Imrecv, ROOM, &matched, request);
    }
    if (is_blocking) received(bytes_of(m));
}

/* Exchanges up to MAX_MESSAGES messages between random ranks, each in a random send and receive mode. */
static FRAME void messages(Dice *dice, Group group, int first_tag) {
    Message all[MAX_MESSAGES];
    Requests requests = {0};
    const int count = 1 + roll(dice, MAX_MESSAGES);
    for (int i = 0; i < count; i++) all[i] = random_message(dice, group.size, first_tag, i);
    for (Message *m = all; m < all + count; m++)
        if (m->to == group.rank && m->receive < RECV) receive_message(m, group.comm, &requests);
    for (Message *m = all; m < all + count; m++)
        if (m->from == group.rank) send_message(m, group.comm, &requests);
    for (Message *m = all; m < all + count; m++)
        if (m->to == group.rank && m->receive >= RECV) receive_message(m, group.comm, &requests);
    int nothing;
    if (roll(dice, 4) == 0) {
        MPI_Request *request = new_request(&requests, -1);
        CALL(MPI_Irecv, &nothing, 1, MPI_INT, roll(dice, group.size), first_tag + TAGS - 1, group.comm, request);
        CALL(MPI_Cancel, request);
    }
    complete(dice, &requests);
    for (Message *m = all; m < all + count; m++) {
        if (m->in) absorb(m->in, room_for(m));
        free(m->in), free(m->out);
    }
}

/* Shifts data around a ring or along an open line, with MPI_Sendrecv or MPI_Sendrecv_replace. */
static FRAME void shift(Dice *dice, Group group, int tag) {
    int out[16], in[16] = {0};
    const int distance = roll(dice, group.size), count = roll(dice, 8), is_open = roll(dice, 2);
    int to = group.rank + distance, from = group.rank - distance;
    if (to >= group.size) to = is_open ? MPI_PROC_NULL : to - group.size;
    const int has_source = from >= 0 || !is_open;
    if (from < 0) from = is_open ? MPI_PROC_NULL : from + group.size;
    if (roll(dice, 2)) {
        CALL(MPI_Sendrecv, fill(out, 16, group.rank), count, MPI_INT, to, tag, in, 16, MPI_INT, from, tag, group.comm, MPI_STATUS_IGNORE);
    } else {
        CALL(MPI_Sendrecv_replace, fill(in, 16, group.rank), count, MPI_INT, to, tag, from, tag, group.comm, MPI_STATUS_IGNORE);
    }
    if (to != MPI_PROC_NULL) sent(4L * count);
    if (has_source) received(4L * count);
    absorb(in, 16);
}

/* All ranks send to a root, which receives with wildcards on a communicator that carries nothing else. */
static FRAME void funnel(Dice *dice, Group group) {
    MPI_Comm comm;
    MPI_Status status;
    const int root = roll(dice, group.size);
    CALL(MPI_Comm_dup, group.comm, &comm);
    int values[MAX_RANKS + 1];
    if (group.rank != root) CALL(MPI_Send, fill(values, MAX_RANKS, root), group.rank, MPI_INT, root, group.rank, comm), sent(4L * group.rank);
    for (int i = 1; group.rank == root && i < group.size; i++) {
        CALL(MPI_Recv, values, MAX_RANKS, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status), received(4L * status.MPI_TAG);
        absorb(values, status.MPI_SOURCE);
    }
    CALL(MPI_Comm_free, &comm);
}

#endif
