/* Preloaded by the tests, to make this file system as limited as a network or Windows one.
 *
 * With NO_LOCKS, NO_SYNC or NO_FOLDER_SYNC, those calls fail with that error number. A file is in use by another
 * program while the folder IN_USE has a hard link to it of the same name: it cannot be replaced, removed or cut.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((int (*)())dlsym(RTLD_NEXT, #name))

static int lacks(const char *variable) {
    const char *number = getenv(variable);
    if (number) errno = atoi(number);
    return number != NULL;
}

static int cannot_sync(int file) {
    struct stat status;
    return lacks("NO_SYNC") || (!fstat(file, &status) && S_ISDIR(status.st_mode) && lacks("NO_FOLDER_SYNC"));
}

static int is_in_use(const char *path) {
    const char *folder = getenv("IN_USE"), *slash = strrchr(path, '/');
    char twin[8192];
    struct stat one, other;
    if (!folder) return 0;
    snprintf(twin, sizeof twin, "%s/%s", folder, slash ? slash + 1 : path);
    if (stat(path, &one) || stat(twin, &other) || one.st_ino != other.st_ino) return 0;
    errno = EBUSY;
    return 1;
}

int flock(int file, int operation) { return lacks("NO_LOCKS") ? -1 : REAL(flock)(file, operation); }
int fsync(int file) { return cannot_sync(file) ? -1 : REAL(fsync)(file); }
int fdatasync(int file) { return cannot_sync(file) ? -1 : REAL(fdatasync)(file); }
int rename(const char *from, const char *to) { return is_in_use(to) ? -1 : REAL(rename)(from, to); }
int unlink(const char *path) { return is_in_use(path) ? -1 : REAL(unlink)(path); }

int ftruncate64(int file, off64_t length) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && is_in_use(path) ? -1 : REAL(ftruncate64)(file, length);
}

int fcntl64(int file, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    int is_lock = command == F_GETLK || command == F_SETLK || command == F_SETLKW;
    return is_lock && lacks("NO_LOCKS") ? -1 : REAL(fcntl64)(file, command, argument);
}
