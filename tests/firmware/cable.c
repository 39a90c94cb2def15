/* A bad cable between the pseudo-terminal `port` and a device: cable SETTINGS COMMAND...
 *
 * The device is COMMAND on its standard input and output. It is started again whenever it ends, and
 * port.pid has its process id. The cable prints a line when it is ready, and when its own input ends,
 * the bytes that it carried each way and the faults that it made.
 *
 *   seed=N                  for the faults
 *   drop=N, flip=N          loses or changes one byte in N, both ways
 *   log=N                   puts a log line before one in N of the device's bytes
 *   reset=N                 cuts the device's power after every N bytes to it
 *   unplug=N, replug=N      removes the port after N bytes to the device, for good or for a moment */

#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { TESTS, HOST, DEVICE };
static struct pollfd ends[] = {{0, POLLIN, 0}, {-1, POLLIN, 0}, {-1, POLLIN, 0}};
static char **arguments;
static long carried[3], faults;
static int held;
static pid_t device;

static long setting(const char *name) {
    const char *found = strstr(arguments[1], name);
    return found ? atol(found + strlen(name) + 1) : 0;
}

static int happens(long once_in) { return once_in && random() % once_in == 0 && ++faults; }

static void plug_in(void) {
    struct termios raw;
    int host = ends[HOST].fd = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (host < 0 || unlockpt(host)) exit(1);
    /* A pseudo-terminal that nobody holds reads as an error. */
    held = open(ptsname(host), O_RDWR | O_NOCTTY | O_CLOEXEC);
    tcgetattr(held, &raw), cfmakeraw(&raw), tcsetattr(held, TCSANOW, &raw);
    if (symlink(ptsname(host), "port")) exit(1);
}

static void unplug(void) { unlink("port"), close(held), close(ends[HOST].fd), ends[HOST].fd = -1; }

static void power_off(void) { kill(device, SIGKILL), waitpid(device, NULL, 0), close(ends[DEVICE].fd); }

static void power_on(void) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) || (device = fork()) < 0) exit(1);
    if (device == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(pair[1], 0), dup2(pair[1], 1), execvp(arguments[2], arguments + 2);
        perror(arguments[2]), sleep(1), _exit(1);
    }
    close(pair[1]), ends[DEVICE].fd = pair[0];
    FILE *file = fopen("port.pid", "w");
    fprintf(file, "%d\n", device), fclose(file);
}

static int passes(long mark, long before) { return mark && before < mark && mark <= carried[HOST]; }

static void carry(int from) {
    static const char line[] = "[sensor] 21.5 C\r\n";
    static char in[4096], out[sizeof in * sizeof line];
    long count = read(ends[from].fd, in, sizeof in), size = 0, before = carried[HOST];
    if (count <= 0 && from == DEVICE) power_off(), power_on();
    if (count <= 0) return;
    long drop = setting("drop"), flip = setting("flip"), log = from == DEVICE ? setting("log") : 0;
    for (long at = 0; at < count; at++) {
        if (happens(log)) size = stpcpy(out + size, line) - out;
        if (!happens(drop)) out[size++] = (char)(in[at] ^ (happens(flip) ? 1 << random() % 8 : 0));
    }
    /* What finds no room is lost, as on a wire. */
    if (write(ends[HOST + DEVICE - from].fd, out, (size_t)size) < size) faults++;
    carried[from] += count;
    long reset = setting("reset");
    int is_replugged = passes(setting("replug"), before);
    if (is_replugged || passes(setting("unplug"), before)) unplug();
    if (is_replugged || (reset && carried[HOST] / reset > before / reset)) faults++, power_off(), power_on();
    if (is_replugged) usleep(100000), plug_in();
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    arguments = argv;
    signal(SIGPIPE, SIG_IGN), srandom((unsigned)setting("seed"));
    plug_in(), power_on();
    puts("ready"), fflush(stdout);
    while (poll(ends, 3, -1) > 0 && !ends[TESTS].revents) carry(ends[DEVICE].revents ? DEVICE : HOST);
    power_off(), unplug(), unlink("port.pid");
    printf("%ld %ld %ld\n", carried[HOST], carried[DEVICE], faults);
}
