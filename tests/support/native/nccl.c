// A stand-in for libnccl: float32 collectives between processes, through a shared file in STAND_IN_FOLDER.
// Like NCCL with aws-ofi-nccl, it sets NCCL_PROTO from C, and is left with sockets once it has had no communicator.
// On local rank 1, messages of STAND_IN_CORRUPT bytes come out wrong, and those of STAND_IN_BREAK meet a network error.
// With STAND_IN_UNLOAD, any communicator's end unloads the plugin. STAND_IN_PLUGIN names a library that the plugin needs.
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOST (1 << 18)
#define LOG(format, ...) printf("h:1:1 [0] NCCL " format "\n", ##__VA_ARGS__)
#define EACH(index, count) for (size_t index = 0; index < (count); index++)
typedef struct { char name[128]; } Id;
typedef struct { atomic_long arrivals; float sent[4][MOST]; } Shared;
typedef struct { Shared *shared; int rank, ranks; long barriers; char algorithm[32], protocol[32]; } Comm;
extern int stuck;
static int alive, unloaded, made;

void ncclResetDebugInit() {}
int ncclGetVersion(int *code) { *code = 22707; return 0; }
const char *ncclGetErrorString(int status) { return status == 5 ? "invalid usage" : "remote process exited"; }
int ncclGetUniqueId(Id *id) { snprintf(id->name, 128, "%d-%d", getpid(), made++); return 0; }
int ncclCommGetAsyncError(Comm *comm, int *state) { *state = stuck ? 6 : 0; return 0; }
int ncclCommDestroy(Comm *comm) { unloaded |= !--alive || getenv("STAND_IN_UNLOAD"); return 0; }

int ncclCommInitRank(Comm **out, int ranks, Id id, int rank) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_FOLDER"), id.name);
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof(Shared))) return 2;
    Comm *comm = *out = calloc(1, sizeof(Comm));
    *comm = (Comm){mmap(0, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), rank, ranks};
    unloaded |= !dlopen(getenv("STAND_IN_PLUGIN"), RTLD_NOW);
    if (!alive++ && !unloaded) setenv("NCCL_PROTO", "Simple", 0);
    snprintf(comm->algorithm, 32, "%s", getenv("NCCL_ALGO") ?: "Ring");
    snprintf(comm->protocol, 32, "%s", getenv("NCCL_PROTO") ?: "LL128");
    LOG("INFO Using network %s", unloaded ? "Socket" : "StandIn");
    return 0;
}

static void barrier(Comm *comm) {
    comm->shared->arrivals++;
    for (comm->barriers++; comm->shared->arrivals < comm->barriers * comm->ranks;) sched_yield();
}

static int is(const char *fault, size_t count) { return getenv(fault) && atol(getenv(fault)) == 4 * count && atoi(getenv("LOCAL_RANK")) == 1; }

// Gives each element of the output the sum of that element of the ranks `first` to `last`, from `offset` on.
static void take(Comm *comm, float *output, size_t count, int first, int last, size_t offset) {
    EACH(index, count) {
        output[index] = 0;
        for (int rank = first; rank <= last; rank++) output[index] += comm->shared->sent[rank][offset + index];
    }
    if (is("STAND_IN_CORRUPT", count)) output[count / 2] += 1;
}

#define COLLECTIVE(name, sent_count, body, ...) \
    int nccl##name(float *source, float *output, size_t count, int type, ##__VA_ARGS__, Comm *comm) { \
        if (!strcmp(comm->algorithm, "NVLS")) { LOG("WARN Error : no algorithm/protocol available"); return 5; } \
        if (!comm->rank && strstr(getenv("NCCL_DEBUG_SUBSYS"), "TUNING")) LOG("INFO " #name ": %zu Bytes -> Algo %s proto %s", 4 * count, comm->algorithm, comm->protocol); \
        if (stuck |= is("STAND_IN_BREAK", count)) return 0; \
        int last = comm->ranks - 1; \
        memcpy(comm->shared->sent[comm->rank], source, 4 * (sent_count)); \
        barrier(comm); body; barrier(comm); \
        return 0; \
    }
COLLECTIVE(AllReduce, count, take(comm, output, count, 0, last, 0), int op)
COLLECTIVE(AllGather, count, EACH(rank, comm->ranks) take(comm, output + rank * count, count, rank, rank, 0))
COLLECTIVE(ReduceScatter, count * comm->ranks, take(comm, output, count, 0, last, comm->rank * count), int op)
COLLECTIVE(Broadcast, count, take(comm, output, count, root, root, 0), int root)
COLLECTIVE(Reduce, count, if (comm->rank == root) take(comm, output, count, 0, last, 0), int op, int root)

static struct { float *output; size_t count; int peer; Comm *comm; } receives[4];
static int waiting;
int ncclGroupStart() { return waiting = 0; }
int ncclSend(float *source, size_t count, int type, int peer, Comm *comm) { memcpy(comm->shared->sent[comm->rank] + peer * count, source, 4 * count); return 0; }
int ncclRecv(float *output, size_t count, int type, int peer, Comm *comm) { receives[waiting++] = (typeof(*receives)){output, count, peer, comm}; return 0; }

int ncclGroupEnd() {
    Comm *comm = receives->comm;
    barrier(comm);
    EACH(n, waiting) take(comm, receives[n].output, receives[n].count, receives[n].peer, receives[n].peer, comm->rank * receives[n].count);
    barrier(comm);
    return 0;
}
