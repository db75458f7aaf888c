/* libfaketime 0.9.10 answers EINVAL to a sleep until a time on the monotonic clock, which is how
 * Python sleeps. Loaded before it, this takes the call straight to the kernel. */
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *until, struct timespec *left)
{
    return syscall(SYS_clock_nanosleep, clock, flags, until, left) ? errno : 0;
}
