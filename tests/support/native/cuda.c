// A stand-in for the CUDA driver. Its two "GPUs" are host memory, and everything happens at once.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOTHING(name) int name() { return 0; }
NOTHING(cuInit) NOTHING(cuDeviceGet) NOTHING(cuDevicePrimaryCtxRetain) NOTHING(cuCtxSetCurrent) NOTHING(cuStreamCreate)
NOTHING(cuModuleLoadData) NOTHING(cuDeviceGetUuid) NOTHING(cuDeviceGetPCIBusId)

int stuck;  // the stand-in for NCCL sets it
int cuStreamQuery() { return stuck ? 600 : 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuMemGetInfo_v2(size_t *free) { *free = (2ul << 30) + (32 << 20); return 0; }
int cuMemAlloc_v2(void **at, size_t size) { *at = malloc(size); return 0; }
int cuMemHostAlloc(void **at, size_t size) { *at = malloc(size); return 0; }
int cuMemFree_v2(void *at) { free(at); return 0; }
int cuMemFreeHost(void *at) { free(at); return 0; }
int cuMemsetD8Async(void *at, int value, size_t size) { memset(at, value, size); return 0; }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuEventCreate(double **event) { *event = malloc(sizeof(double)); return 0; }
int cuEventElapsedTime(float *ms, double *start, double *end) { *ms = *end - *start; return 0; }

int cuEventRecordWithFlags(double *event) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *event = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    return 0;
}

// A function's handle is the width of its elements.
int cuModuleGetFunction(size_t *width, void *module, char *name) { *width = atoi(name + strlen("pattern")) / 8; return 0; }

int cuLaunchKernel(size_t width, int x, int parts, int z, int bx, int by, int bz, int shared, void *stream, uint64_t **given) {
    char *at = (char *)*given[0], *table = (char *)*given[2];
    uint64_t elements = *given[1], *counter = (uint64_t *)*given[3];
    for (int part = 0; part < parts; part++)
        for (uint64_t index = 0; index < elements; index++, at += width) {
            char *due = table + (part * 2039 + index % 2039) * width;
            if (counter) *counter += memcmp(at, due, width) != 0;
            else memcpy(at, due, width);
        }
    return 0;
}
