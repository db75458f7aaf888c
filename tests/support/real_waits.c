/* libfaketime 0.9.10 breaks waits until a time on the monotonic clock, although it is told to leave
 * that clock alone: Python's sleep gets EINVAL, and a thread that waits for the GIL spins. Loaded
 * before it, this takes those two calls past it. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static __typeof__(pthread_cond_timedwait) *real_wait;

__attribute__((constructor)) static void find_real_wait(void)
{
    real_wait = dlsym(dlopen("libc.so.6", RTLD_NOW), "pthread_cond_timedwait");
}

int pthread_cond_timedwait(pthread_cond_t *event, pthread_mutex_t *lock, const struct timespec *end)
{
    return real_wait(event, lock, end);
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *end, struct timespec *left)
{
    return syscall(SYS_clock_nanosleep, clock, flags, end, left) ? errno : 0;
}
