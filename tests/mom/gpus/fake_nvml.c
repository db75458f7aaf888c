/* A stand-in for libnvidia-ml, with the calls that pbs_mom makes.
 *
 * Each card is a directory $FAKE_NVML/ADDRESS, and each slice a directory migN in that. A fact is
 * a file in it, and a fact with no file is not supported. A file `error` makes every call fail.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10 };
typedef const char *Device;
typedef unsigned long long Wide;
static Device watched[64];
static int watching, sessions;

static int text(Device device, const char *name, char *value, int size) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", device, name);
    FILE *file = fopen(path, "r");
    if (!file) return NOT_SUPPORTED;
    char *got = fgets(value, size, file);
    fclose(file);
    return got ? OK : NOT_SUPPORTED;
}

static int fact(Device device, const char *name, char *value, int size) {
    char error[16];
    if (!sessions) return UNINITIALIZED;
    return text(device, "error", error, sizeof error) ? text(device, name, value, size) : atoi(error);
}

static int number(Device device, const char *name, unsigned *value) {
    char digits[32];
    int result = fact(device, name, digits, sizeof digits);
    if (!result) *value = atoi(digits);
    return result;
}

static int child(Device parent, const char *name, Device *found) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", parent, name);
    *found = strdup(path);
    return access(path, F_OK) ? NOT_FOUND : OK;
}

int nvmlInitWithFlags(unsigned flags) {
    char error[16];
    if (!text(getenv("FAKE_NVML"), "error", error, sizeof error)) return atoi(error);
    sessions++;
    return OK;
}
int nvmlShutdown(void) { sessions--; return OK; }
int fakeSessions(void) { return sessions; }
const char *nvmlErrorString(int code) { return "Unknown Error"; }

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, Device *card) {
    return child(getenv("FAKE_NVML"), address, card);
}
int nvmlDeviceGetUUID(Device d, char *value, unsigned size) { return fact(d, "uuid", value, size); }
int nvmlDeviceGetName(Device d, char *value, unsigned size) { return fact(d, "name", value, size); }
int nvmlDeviceGetMinorNumber(Device d, unsigned *value) { return number(d, "minor", value); }
int nvmlDeviceGetUtilizationRates(Device d, unsigned *rates) {
    return number(d, "gi", rates) ? number(d, "busy", rates) : INVALID_ARGUMENT;
}
int nvmlDeviceGetGpuInstanceId(Device d, unsigned *value) { return number(d, "gi", value); }
int nvmlDeviceGetComputeInstanceId(Device d, unsigned *value) { return number(d, "ci", value); }
int nvmlDeviceGetMigMode(Device d, unsigned *now, unsigned *next) { return number(d, "mig", now); }
int nvmlDeviceGetMaxMigDeviceCount(Device d, unsigned *count) { *count = 7; return OK; }

int nvmlDeviceGetMigDeviceHandleByIndex(Device card, unsigned index, Device *slice) {
    char name[16];
    snprintf(name, sizeof name, "mig%u", index);
    return child(card, name, slice);
}

int nvmlDeviceGetRemappedRows(Device d, unsigned *a, unsigned *b, unsigned *c, unsigned *failed) {
    return number(d, "remap_failed", failed);
}

struct Field { unsigned id, scope; Wide at, latency; unsigned kind, result, value; };
int nvmlDeviceGetFieldValues(Device d, int count, struct Field *field) {
    field->result = field->id == 230 ? number(d, "recovery", &field->value) : INVALID_ARGUMENT;
    return OK;
}

int nvmlDeviceGetMemoryInfo(Device d, struct { Wide total, free, used; } *memory) {
    unsigned total = 0, used = 0;
    number(d, "used_mb", &used);
    int result = number(d, "total_mb", &total);
    memory->total = (Wide)total << 20;
    memory->used = (Wide)used << 20;
    return result;
}

int nvmlEventSetCreate(void **set) { *set = watched; return OK; }
int nvmlEventSetFree(void *set) { watching = 0; return OK; }
int nvmlDeviceRegisterEvents(Device d, Wide kinds, void *set) { watched[watching++] = d; return OK; }

/* A file `xid` is one event. */
int nvmlEventSetWait_v2(void *set, struct { Device device; Wide kind, xid; } *event, unsigned ms) {
    for (int n = 0; n < watching; n++) {
        unsigned xid;
        Device file;
        if (number(watched[n], "xid", &xid)) continue;
        child(watched[n], "xid", &file);
        unlink(file);
        event->device = watched[n];
        event->xid = xid;
        return OK;
    }
    return TIMEOUT;
}
