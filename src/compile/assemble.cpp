#include "compile/assemble.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "compile/interrupts.h"
#include "compile/ptxas_environment.h"
#include "support/error.h"
#include "support/files.h"

namespace tegula {
namespace {

[[noreturn]] void failTo(std::string_view action, int cause) {
  throw UserError(ErrorKind::Assembler, nullptr, format("cannot $0: $1", action, std::strerror(cause)));
}

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

// The files of one run of ptxas, in a temporary folder.
struct Workspace {
  Workspace() {
    if (!mkdtemp(folder.data())) failTo("make the folder " + folder, errno);
    ptx = folder + "/kernel.ptx";
    cubin = folder + "/kernel.cubin";
    log = folder + "/log";
  }
  ~Workspace() {
    for (const std::string* path : {&ptx, &cubin, &log}) unlink(path->c_str());
    rmdir(folder.c_str());
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  std::string folder = variable("TMPDIR", "/tmp") + "/tegula-XXXXXX";
  std::string ptx, cubin, log;
};

thread_local const std::atomic<bool>* stopFlag = nullptr;

// Sleeps for a short while, but not past the end of a process.
class ExitWatch {
 public:
  explicit ExitWatch([[maybe_unused]] pid_t process) {
#ifdef SYS_pidfd_open
    watched_.fd = int(syscall(SYS_pidfd_open, process, 0));
#endif
  }
  ~ExitWatch() {
    if (watched_.fd >= 0) close(watched_.fd);
  }
  ExitWatch(const ExitWatch&) = delete;
  ExitWatch& operator=(const ExitWatch&) = delete;

  // Before Linux 5.3 there is nothing to watch, and the whole time passes.
  void sleep() { poll(&watched_, 1, watched_.fd < 0 ? 1 : kMilliseconds); }

 private:
  static constexpr int kMilliseconds = 10;
  pollfd watched_{.fd = -1, .events = POLLIN};
};

// The status stays 0 in a process that ignores SIGCHLD, where only the missing output tells of failure.
int statusOf(pid_t child) {
  ExitWatch watch(child);
  int status = 0;
  try {
    while (waitpid(child, &status, WNOHANG) == 0) {
      // Not an error of the assembler's, after which the driver would be asked in its place.
      if (stopFlag && *stopFlag) throw UserError(ErrorKind::Launch, nullptr, "assembling was stopped");
      pollInterrupts();
      watch.sleep();
    }
  } catch (...) {
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    throw;
  }
  return status;
}

std::vector<char*> nullTerminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// Returns whether the command succeeded. Spawning copies no page tables, which a large process would pay dearly for.
bool run(std::vector<std::string> command, const std::string& log) {
  static const bool withHugePages = !returnsFreePages();
  std::vector<std::string> environment = environmentForPtxas(withHugePages);
  const std::vector<char*> arguments = nullTerminated(command), variables = nullTerminated(environment);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // A terminal sends Ctrl-C to the child too, whose death would look like a refusal. We decide whether it stops.
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int cause = posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (cause != 0) failTo("run " + command[0], cause);

  const int status = statusOf(child);
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

// The largest number that stands right before `words`.
int numberBefore(std::string_view report, std::string_view words) {
  int largest = 0;
  for (size_t end = report.find(words); end != std::string_view::npos; end = report.find(words, end + 1)) {
    const size_t begin = report.substr(0, end).find_last_not_of("0123456789") + 1;
    int number = 0;
    std::from_chars(report.data() + begin, report.data() + end, number);
    largest = std::max(largest, number);
  }
  return largest;
}

// The latest version, as 1000 * major + 10 * minor, that stands right after `words`.
int versionAfter(const std::string& text, std::string_view words) {
  int latest = 0;
  for (size_t at = text.find(words); at != std::string::npos; at = text.find(words, at + 1)) {
    const char* last = text.data() + text.size();
    int major = 0, minor = 0;
    const char* dot = std::from_chars(text.data() + at + words.size(), last, major).ptr;
    if (dot != last) std::from_chars(dot + 1, last, minor);
    latest = std::max(latest, 1000 * major + 10 * minor);
  }
  return latest;
}

constexpr std::string_view kVersion = ".version ", kTarget = ".target ";
constexpr std::string_view kWithOwnInstructions[] = {"sm_100", "sm_120"};
constexpr int kFirstWithFamilies = 8080;

// What follows the first such directive on its line.
std::string directiveOf(const std::string& ptx, std::string_view directive) {
  const size_t at = ptx.find(directive), first = at + directive.size();
  return at == std::string::npos ? "" : ptx.substr(first, ptx.find('\n', first) - first);
}

std::string withDirective(std::string ptx, std::string_view directive, std::string_view value) {
  return ptx.replace(ptx.find(directive) + directive.size(), directiveOf(ptx, directive).size(), value);
}

// Without a version there is none to raise.
int versionOf(const std::string& ptx) {
  const int version = versionAfter(format("$0$1", kVersion, directiveOf(ptx, kVersion)), kVersion);
  return version == 0 ? std::numeric_limits<int>::max() : version;
}

std::string withVersion(const std::string& ptx, int version) {
  return version == versionOf(ptx) ? ptx
                                   : withDirective(ptx, kVersion, format("$0.$1", version / 1000, version % 1000 / 10));
}

int askRelease(const std::string& ptxas) {
  try {
    const Workspace files;
    return run({ptxas, "--version"}, files.log) ? versionAfter(readFile(files.log).value_or(""), "release ") : 0;
  } catch (const UserError& error) {
    if (error.kind() != ErrorKind::Assembler) throw;
    return 0;
  }
}

}  // namespace

std::vector<std::string> findEachPtxas(std::span<const std::string> folders) {
  std::vector<std::string> places;
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::string toolkit = variable(name); !toolkit.empty()) places.push_back(toolkit + "/bin");
  }
  const std::string path = variable("PATH") + ":";
  for (size_t begin = 0, end = 0; (end = path.find(':', begin)) != std::string::npos; begin = end + 1) {
    if (end > begin) places.push_back(path.substr(begin, end - begin));
  }
  places.emplace_back("/usr/local/cuda/bin");
  places.insert(places.end(), folders.begin(), folders.end());

  std::vector<std::string> found;
  std::set<std::pair<dev_t, ino_t>> seen;
  for (const std::string& place : places) {
    std::string file = place + "/ptxas";
    struct stat status {};
    if (access(file.c_str(), X_OK) != 0 || stat(file.c_str(), &status) != 0) continue;
    if (seen.emplace(status.st_dev, status.st_ino).second) found.push_back(std::move(file));
  }
  return found;
}

int releaseOf(const std::string& ptxas) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::string, int>;  // never freed, since threads may compile as the process exits
  if (const std::lock_guard lock(mutex); known.contains(ptxas)) return known[ptxas];
  const int release = askRelease(ptxas);
  const std::lock_guard lock(mutex);
  return known[ptxas] = release;
}

void withHeaderAsDemanded(const std::string& ptx, const std::function<void(const std::string&)>& assemble) {
  try {
    assemble(ptx);
  } catch (const UserError& error) {
    const int demanded = versionAfter(error.message(), "requires PTX ISA .version ");
    if (demanded > versionOf(ptx)) return withHeaderAsDemanded(withVersion(ptx, demanded), assemble);
    const std::string name = directiveOf(ptx, kTarget);
    const bool hasOwnInstructions = std::ranges::count(kWithOwnInstructions, name) != 0;
    if (!hasOwnInstructions || error.message().find("not supported on .target") == std::string::npos) throw;
    try {
      const std::string recent = withVersion(ptx, std::max(versionOf(ptx), kFirstWithFamilies));
      withHeaderAsDemanded(withDirective(recent, kTarget, name + "f"), assemble);
    } catch (const UserError&) {
      withHeaderAsDemanded(withDirective(ptx, kTarget, name + "a"), assemble);
    }
  }
}

Assembly assemble(const std::string& ptxas, const std::string& ptx, const Target& target) {
  Assembly assembly;
  withHeaderAsDemanded(ptx, [&](const std::string& text) {
    const Workspace files;
    if (!writeFile(files.ptx, text)) failTo("write " + files.ptx, errno);
    const std::string declared = directiveOf(text, kTarget);
    const std::string_view arch = declared == directiveOf(ptx, kTarget) ? target.ptxName : declared;
    const bool succeeded =
        run({ptxas, "-v", "-lineinfo", format("-arch=$0", arch), files.ptx, "-o", files.cubin}, files.log);
    assembly = {readFile(files.cubin).value_or(""), readFile(files.log).value_or("")};
    if (!succeeded || assembly.cubin.empty()) {
      throw UserError(ErrorKind::Assembler, nullptr, format("$0 failed:\n$1", ptxas, assembly.report));
    }
  });
  return assembly;
}

AssemblerStop::AssemblerStop(const std::atomic<bool>& flag) { stopFlag = &flag; }
AssemblerStop::~AssemblerStop() { stopFlag = nullptr; }

ResourceUse resourcesIn(std::string_view report) {
  return {numberBefore(report, " registers"), numberBefore(report, " bytes stack frame")};
}

}  // namespace tegula
