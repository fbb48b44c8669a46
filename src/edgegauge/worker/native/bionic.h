/* The part of Android's C library that we use, on 64-bit processors.
 *
 * It holds only what glibc lays out alike, so that tests can run a build from these declarations.
 * The build makes its stand-in libraries from the lines that start with "extern". */
#pragma once

typedef int pid_t;
typedef long ssize_t;
typedef long off_t;
typedef struct DIR DIR;
typedef struct {
    unsigned long bits[16];
} cpu_set_t;
struct timespec {
    long tv_sec, tv_nsec;
};
struct pollfd {
    int fd;
    short events, revents;
};
struct rlimit {
    unsigned long rlim_cur, rlim_max;
};
struct dirent {
    uint64_t d_ino;
    int64_t d_off;
    unsigned short d_reclen;
    unsigned char d_type;
    char d_name[256];
};

enum { ENOENT = 2, EINTR = 4, EAGAIN = 11, EEXIST = 17 };
enum { O_RDONLY = 0, O_WRONLY = 1, O_RDWR = 2, O_CREAT = 0100, O_NOCTTY = 0400, O_TRUNC = 01000 };
enum { O_APPEND = 02000, O_NONBLOCK = 04000, O_CLOEXEC = 02000000 };
enum { F_SETFD = 2, F_SETFL = 4, F_DUPFD_CLOEXEC = 1030, LOCK_EX = 2, LOCK_NB = 4 };
enum { SEEK_SET = 0, SEEK_END = 2 };
enum { POLLIN = 1, POLLOUT = 4, WNOHANG = 1, WUNTRACED = 2, RTLD_NOW = 2 };
enum { SIGHUP = 1, SIGILL = 4, SIGTRAP = 5, SIGABRT = 6, SIGBUS = 7, SIGFPE = 8, SIGKILL = 9 };
enum { SIGSEGV = 11, SIGPIPE = 13, SIGTERM = 15, SIGCONT = 18, SIGSTOP = 19, SIGSYS = 31 };
enum { CLOCK_MONOTONIC = 1, CLOCK_PROCESS_CPUTIME_ID = 2, TIMER_ABSTIME = 1 };
enum { PR_SET_PDEATHSIG = 1, RLIMIT_CORE = 4, CPU_SETSIZE = 1024 };

#define SIG_DFL ((void (*)(int))0)
#define SIG_IGN ((void (*)(int))1)
#define WIFSTOPPED(status) (((status) & 0xff) == 0x7f)
#define WIFEXITED(status) (((status) & 0x7f) == 0)
#define WEXITSTATUS(status) (((status) >> 8) & 0xff)
#define WTERMSIG(status) ((status) & 0x7f)
#define CPU_SET(core, set) ((set)->bits[(core) / 64] |= 1UL << ((core) % 64))
#define CPU_ISSET(core, set) (((set)->bits[(core) / 64] >> ((core) % 64)) & 1)

#ifdef __ANDROID__
extern int *__errno(void);
#define errno (*__errno())
#else
int *__errno_location(void);
#define errno (*__errno_location())
#endif

extern _Noreturn void __libc_init(void *, void (*)(void), int (*)(int, char **), void *);
extern _Noreturn void _exit(int);
extern _Noreturn void exit(int);
extern void *realloc(void *, size_t);
extern void free(void *);
extern int setenv(const char *, const char *, int);
extern long strtol(const char *, char **, int);
extern double strtod(const char *, char **);
extern int vsnprintf(char *, size_t, const char *, va_list);

extern int memcmp(const void *, const void *, size_t);
extern void *memcpy(void *, const void *, size_t);
extern void *memmove(void *, const void *, size_t);
extern void *memset(void *, int, size_t);
extern void *memchr(const void *, int, size_t);
extern size_t strlen(const char *);
extern int strcmp(const char *, const char *);
extern int strncmp(const char *, const char *, size_t);
extern int strncasecmp(const char *, const char *, size_t);
extern char *strchr(const char *, int);
extern char *strrchr(const char *, int);
extern char *strstr(const char *, const char *);
extern char *strerror(int);

extern int open(const char *, int, ...);
extern int close(int);
extern ssize_t read(int, void *, size_t);
extern ssize_t write(int, const void *, size_t);
extern off_t lseek(int, off_t, int);
extern int fcntl(int, int, ...);
extern int flock(int, int);
extern int dup2(int, int);
extern int pipe2(int *, int);
extern int poll(struct pollfd *, unsigned long, int);
extern int posix_openpt(int);
extern int unlockpt(int);
extern char *ptsname(int);
extern int mkdir(const char *, unsigned);
extern int chdir(const char *);
extern int rename(const char *, const char *);
extern int unlink(const char *);
extern DIR *opendir(const char *);
extern struct dirent *readdir(DIR *);
extern int closedir(DIR *);

extern pid_t getpid(void);
extern pid_t fork(void);
extern int execvp(const char *, char *const *);
extern pid_t waitpid(pid_t, int *, int);
extern int setpgid(pid_t, pid_t);
extern pid_t setsid(void);
extern int kill(pid_t, int);
extern void (*signal(int, void (*)(int)))(int);
extern int prctl(int, ...);
extern int setrlimit(int, const struct rlimit *);
extern int sched_getaffinity(pid_t, size_t, cpu_set_t *);
extern int sched_setaffinity(pid_t, size_t, const cpu_set_t *);
extern int clock_gettime(int, struct timespec *);
extern int clock_nanosleep(int, int, const struct timespec *, struct timespec *);

extern void *dlopen(const char *, int);
extern void *dlsym(void *, const char *);
extern char *dlerror(void);
