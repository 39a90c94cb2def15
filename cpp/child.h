// Tries a job in a child process first, in case it ends the process.
#pragma once

#include <cerrno>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <string>
#include <system_error>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace boardcheck {

// Throws if `job` dies of a signal, as after a failed assertion. The child has only the calling
// thread, so `job` must not wait for another thread or for a lock that one could hold.
inline void try_in_child(const std::function<void()> &job) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot open a pipe");
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core_file{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_file);
    dup2(ends[1], STDERR_FILENO);
    try {
      job();
    } catch (...) {
      // The real attempt will meet the same exception, and report it.
    }
    _exit(0);
  }
  close(ends[1]);

  std::string last_words;
  char buffer[512];
  for (ssize_t count; (count = read(ends[0], buffer, sizeof buffer)) != 0;) {
    if (count > 0)
      last_words.append(buffer, static_cast<size_t>(count));
    else if (errno != EINTR)
      break;
  }
  close(ends[0]);

  // Where no child can be started, the job goes ahead untried.
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status))
    throw std::runtime_error("it crashes on this model (" +
                             std::string(strsignal(WTERMSIG(status))) + ") " + last_words);
}

} // namespace boardcheck
