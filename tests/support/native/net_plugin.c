// A network plugin for real NCCL, over Unix sockets, with two habits of aws-ofi-nccl up to 1.18: it sets NCCL_PROTO
// from C, and it cannot start again in a process that has unloaded it.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct {
    char *name, *pciPath;
    uint64_t guid;
    int ptrSupport, regIsGlobal, speed, port;
    float latency;
    int maxComms, maxRecvs, netDeviceType, netDeviceVersion;
} Properties;
typedef struct Link Link;
typedef struct { Link *link; char *data; int size, moved; } Request;  // `moved` counts the size that goes first, too
struct Link { int socket, sending; unsigned posted, finished; Request requests[64]; };
typedef struct { socklen_t length; char name[16]; } Handle;

static int started;
static int nothing() { return 0; }
static int devices(int *count) { *count = 1; return 0; }
static int end(Link *link) { close(link->socket); free(link); return 0; }
static int properties(int device, Properties *out) { *out = (Properties){"tiny", NULL, 1, 1, 0, 10000, 0, 0, 65536, 1}; return 0; }

static int init() {
    if (!started && getenv("TINY_PLUGIN_WAS_LOADED")) return 2;
    setenv("TINY_PLUGIN_WAS_LOADED", "1", 1);
    setenv("NCCL_PROTO", "simple", 0);
    started = 1;
    return 0;
}

static Link *new_link(int socket, int sending) {
    Link *link = calloc(1, sizeof(Link));
    link->socket = socket, link->sending = sending;
    return link;
}

static int listen_(int device, Handle *handle, Link **out) {
    struct sockaddr_un address = {AF_UNIX};
    int own = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    handle->length = sizeof address;
    if (bind(own, &address, sizeof(sa_family_t)) || listen(own, 8) || getsockname(own, &address, &handle->length)) return 2;
    memcpy(handle->name, address.sun_path, sizeof handle->name);
    *out = new_link(own, 0);
    return 0;
}

static int connect_(int device, Handle *handle, Link **out) {
    struct sockaddr_un address = {AF_UNIX};
    memcpy(address.sun_path, handle->name, sizeof handle->name);
    *out = new_link(socket(AF_UNIX, SOCK_STREAM, 0), 1);
    return connect((*out)->socket, &address, handle->length) ? 2 : 0;
}

static int accept_(Link *listener, Link **out) {
    int own = accept(listener->socket, NULL, NULL);
    *out = own < 0 ? NULL : new_link(own, 0);
    return 0;
}

static int post(Link *link, void *data, int size, Request **out) {
    *out = &link->requests[link->posted++ % 64];
    **out = (Request){link, data, size, 0};
    return 0;
}
static int isend(Link *link, void *data, int size, int tag, void *memory, Request **out) { return post(link, data, size, out); }
static int irecv(Link *link, int n, void **data, int *sizes, int *tags, void **memory, Request **out) { return post(link, *data, *sizes, out); }

static int test(Request *request, int *done, int *size) {
    for (Link *link = request->link; link->finished != link->posted;) {
        Request *next = &link->requests[link->finished % 64];
        char *at = next->moved < 4 ? (char *)&next->size + next->moved : next->data + next->moved - 4;
        int left = (next->moved < 4 ? 4 : 4 + next->size) - next->moved;
        if (!left) { link->finished++; continue; }
        int moved = link->sending ? send(link->socket, at, left, MSG_DONTWAIT | MSG_NOSIGNAL) : recv(link->socket, at, left, MSG_DONTWAIT);
        if (moved <= 0) break;
        next->moved += moved;
    }
    *done = request->moved == 4 + request->size;
    if (*done && size) *size = request->size;
    return 0;
}

// In the order of ncclNet_v8_t.
void *ncclNetPlugin_v8[] = {
    "Tiny", init, devices, properties, listen_, connect_, accept_, nothing, NULL, nothing, isend, irecv, nothing, test,
    end, end, end, NULL, NULL,
};
