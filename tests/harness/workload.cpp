// What runs inside the test containers.
//
//   workload [--join CGROUP_PROCS]... [--ignore-term | --default-term] [--wait] MODE [ARGUMENT]...
//
// Each mode prints "ready" once it has reached its steady state. With --wait it prints that at once, and starts
// at SIGUSR1.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace {

using Words = std::vector<std::string>;

constexpr std::int64_t mebibyte = 1 << 20;
constexpr std::int64_t second_ns = 1'000'000'000;
constexpr std::int64_t step_bytes = std::int64_t{128} * 1024;

/// Shared with the benchmark through a file, so that it outlives a SIGKILL.
struct RaceLog {
    std::int64_t last_under_line_ns;
    std::int64_t bytes_at_line;
    std::int64_t last_alive_ns;
    std::int64_t bytes_at_end;
};
volatile RaceLog* race_log = nullptr;

void require(bool holds, const std::string& what) {
    if (holds) return;
    std::perror(what.c_str());
    std::_Exit(1);
}

std::int64_t now_ns(clockid_t clock = CLOCK_MONOTONIC) {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * second_ns + time.tv_nsec;
}

void sleep_until(std::int64_t ns) {
    const timespec time{ns / second_ns, ns % second_ns};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, nullptr);
}

void say_ready() {
    static bool said = false;
    if (!std::exchange(said, true)) require(write(STDOUT_FILENO, "ready\n", 6) == 6, "stdout");
}

void await_signal(int signal) {
    sigset_t signals{};
    sigaddset(&signals, signal);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    say_ready();
    sigwait(&signals, &signal);
}

[[noreturn]] void rest() {
    say_ready();
    while (true) pause();
}

char* reserve(std::int64_t bytes, int file = -1) {
    if (file >= 0) require(ftruncate(file, bytes) == 0, "ftruncate");
    const int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    void* memory = mmap(nullptr, static_cast<std::size_t>(bytes), PROT_READ | PROT_WRITE, flags, file, 0);
    require(memory != MAP_FAILED, "mmap");
    return static_cast<char*>(memory);
}

int create(const std::string& path) {
    const int file = open(path.c_str(), O_RDWR | O_CREAT, 0600);
    require(file >= 0, path);
    return file;
}

void touch(volatile char* memory, std::int64_t bytes) {
    for (std::int64_t offset = 0; offset < bytes; offset += 4096) memory[offset] = 1;
}

/// A rate of 0 is flat out.
void fill(char* memory, std::int64_t bytes, std::int64_t mib_per_s, auto after_step) {
    const auto start_ns = now_ns();
    for (std::int64_t done = 0; done < bytes; done += step_bytes) {
        touch(memory + done, step_bytes);
        after_step(done + step_bytes);
        if (mib_per_s > 0) sleep_until(start_ns + done / 1024 * second_ns / (mib_per_s * 1024));
    }
}

/// hold MIB [MIB_PER_S [FILE]]: anonymous memory, or the pages of a file.
void hold(const Words& words) {
    const auto bytes = std::stoll(words.at(0)) * mebibyte;
    fill(reserve(bytes, words.size() > 2 ? create(words[2]) : -1), bytes, words.size() > 1 ? std::stoll(words[1]) : 0,
         [](std::int64_t) {});
    rest();
}

/// job MIB MIB_PER_S CPU_MS: grows, works on its memory for that much CPU time, and exits with 0 if all of it is
/// intact.
void job(const Words& words) {
    const auto bytes = std::stoll(words.at(0)) * mebibyte;
    char* memory = reserve(bytes);
    const auto mark = [&](std::int64_t offset) { return static_cast<char>(offset / 4096 % 100 + 1); };
    // By the step and not by the clock, so that it does not catch up after a pause.
    const auto step_ns = std::stoll(words.at(1)) > 0 ? step_bytes * second_ns / (std::stoll(words[1]) * mebibyte) : 0;
    for (std::int64_t offset = 0, due_ns = 0; offset < bytes; offset += 4096) {
        memory[offset] = mark(offset);
        if (step_ns > 0 && offset % step_bytes == 0)
            sleep_until(due_ns = std::max<std::int64_t>(due_ns + step_ns, now_ns() - second_ns / 100));
    }
    say_ready();
    const auto done_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + std::stoll(words.at(2)) * 1'000'000;
    do {
        for (std::int64_t offset = 0; offset < bytes; offset += 4096)
            require(static_cast<volatile char*>(memory)[offset] == mark(offset), "its memory has changed");
    } while (now_ns(CLOCK_THREAD_CPUTIME_ID) < done_ns);
}

char* map_anonymous(std::int64_t bytes, int flags, int protection = PROT_READ | PROT_WRITE) {
    void* memory = mmap(nullptr, static_cast<std::size_t>(bytes), protection, flags | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    return static_cast<char*>(memory);
}

/// Writes until it would block, or `most_bytes` are written, and returns how much that was.
std::int64_t stuff(int file, std::int64_t most_bytes) {
    static const std::array<char, 65536> block{};
    std::int64_t bytes = 0;
    for (ssize_t wrote = 0; bytes < most_bytes && (wrote = write(file, block.data(), block.size())) > 0;)
        bytes += wrote;
    return bytes;
}

/// Each takes a little more memory of its kind, and returns how much.
const std::map<std::string, std::function<std::int64_t()>> hoards{
    {"memfd",
     [] {
         static const int file = memfd_create("hoard", 0);
         return stuff(file, mebibyte);
     }},
    {"unlinked",
     [] {
         static const int file = open(".", O_TMPFILE | O_RDWR, 0600);
         return stuff(file, mebibyte);
     }},
    {"shared",
     [] {
         touch(map_anonymous(mebibyte, MAP_SHARED), mebibyte);
         return mebibyte;
     }},
    {"sysv",
     [] {
         touch(static_cast<char*>(shmat(shmget(IPC_PRIVATE, mebibyte, 0600), nullptr, 0)), mebibyte);
         return mebibyte;
     }},
    {"huge",
     [] {
         touch(map_anonymous(2 * mebibyte, MAP_PRIVATE | MAP_HUGETLB), 1);
         return 2 * mebibyte;
     }},
    {"tables",
     [] {
         const volatile char* memory = map_anonymous(512 * mebibyte, MAP_PRIVATE | MAP_NORESERVE, PROT_READ);
         madvise(const_cast<char*>(memory), 512 * mebibyte, MADV_NOHUGEPAGE);
         for (std::int64_t offset = 0; offset < 512 * mebibyte; offset += 2 * mebibyte)
             require(memory[offset] == 0, "read");
         return mebibyte;
     }},
    {"pipes",
     [] {
         std::array<int, 2> ends{};
         require(pipe2(ends.data(), O_NONBLOCK) == 0 && fcntl(ends[1], F_SETPIPE_SZ, mebibyte) > 0, "pipe");
         return stuff(ends[1], mebibyte);
     }},
    {"sockets",
     [] {
         std::array<int, 2> ends{};
         require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "socketpair");
         return stuff(ends[1], mebibyte);
     }},
    // A transparent huge page, of which all but a sixteenth is freed again.
    {"sparse",
     [] {
         constexpr std::int64_t page_bytes = 2 * mebibyte;
         char* memory = reserve(2 * page_bytes);
         memory += -reinterpret_cast<std::uintptr_t>(memory) % page_bytes;
         madvise(memory, page_bytes, MADV_HUGEPAGE);
         touch(memory, page_bytes);
         madvise(memory + step_bytes, page_bytes - step_bytes, MADV_DONTNEED);
         madvise(memory, page_bytes, MADV_NOHUGEPAGE);
         return page_bytes;
     }},
    {"dentries",
     [] {
         static std::int64_t count = 0;
         require(access((std::string(200, 'x') + std::to_string(++count)).c_str(), F_OK) != 0, "access");
         return 450;
     }},
};

/// hoard KIND MIB [MIB_PER_S [DIRECTORY]]: one of the kinds above.
void hoard(const Words& words) {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    if (words.size() > 3) require(chdir(words[3].c_str()) == 0, words[3]);
    const auto mib_per_s = words.size() > 2 ? std::stoll(words[2]) : 0;
    const auto start_ns = now_ns();
    for (std::int64_t done = 0; done < std::stoll(words.at(1)) * mebibyte; done += hoards.at(words[0])()) {
        if (mib_per_s > 0) sleep_until(start_ns + done / 1024 * second_ns / (mib_per_s * 1024));
    }
    rest();
}

/// scribble KIND MIB FILE: holds private or memfd memory, and keeps writing, so that a frozen filesystem traps it.
void scribble(const Words& words) {
    const auto bytes = std::stoll(words.at(1)) * mebibyte;
    touch(reserve(bytes, words[0] == "memfd" ? memfd_create("held", 0) : -1), bytes);
    const int file = create(words.at(2));
    say_ready();
    for (;; usleep(20'000)) require(pwrite(file, "x", 1, 0) == 1, "write");
}

/// tidy MIB: takes SIGTERM in sigwait, as init programs do, and exits with status 7.
void tidy(const Words& words) {
    touch(reserve(std::stoll(words.at(0)) * mebibyte), std::stoll(words[0]) * mebibyte);
    await_signal(SIGTERM);
    std::_Exit(7);
}

/// cache MIB FILE: page cache, read often enough to count as active.
void cache(const Words& words) {
    const int file = create(words.at(1));
    std::vector<char> block(mebibyte, 'x');
    const auto blocks = std::stoll(words.at(0));
    for (std::int64_t index = 0; index < blocks; ++index) require(write(file, block.data(), block.size()) > 0, "write");
    fsync(file);
    for (std::int64_t index = 0; index < 3 * blocks; ++index)
        require(pread(file, block.data(), block.size(), index % blocks * mebibyte) > 0, "read");
    rest();
}

/// browse FILE MIB PER_S [direct]: reads random pages from the start of a file, through the cache or past it.
void browse(const Words& words) {
    const int file = open(words.at(0).c_str(), O_RDONLY | (words.size() > 3 ? O_DIRECT : 0));
    require(file >= 0 && posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM) == 0, words[0]);
    const auto pages = std::stoll(words.at(1)) * mebibyte / 4096;
    const auto pause_ns = second_ns / std::stoll(words.at(2));
    char* page = reserve(4096);
    say_ready();
    for (auto due_ns = now_ns();; sleep_until(due_ns = std::max<std::int64_t>(due_ns + pause_ns, now_ns())))
        require(pread(file, page, 4096, random() % pages * 4096) > 0, "read");
}

/// lock FILE: pins pages that may be charged to another cgroup.
void lock(const Words& words) {
    const int file = create(words.at(0));
    const auto bytes = lseek(file, 0, SEEK_END);
    require(mlock(reserve(bytes, file), static_cast<std::size_t>(bytes)) == 0, "mlock");
    rest();
}

/// spin [MIB]
void spin(const Words& words) {
    if (!words.empty()) touch(reserve(std::stoll(words[0]) * mebibyte), std::stoll(words[0]) * mebibyte);
    say_ready();
    while (now_ns() > 0) {
    }
}

/// fidget KIB: uses CPU and changes its memory in every second, as cheaply as that can be done.
void fidget(const Words& words) {
    const auto bytes = std::stoll(words.at(0)) * 1024;
    char* memory = reserve(bytes);
    say_ready();
    for (bool full = true;; full = !full) {
        madvise(memory, static_cast<std::size_t>(bytes), full ? MADV_POPULATE_WRITE : MADV_DONTNEED);
        sleep_until(now_ns() + second_ns * 9 / 10);
    }
}

/// bomb MIB: forks without end. Give its cgroup a pids.max.
void bomb(const Words& words) {
    std::signal(SIGCHLD, SIG_IGN);
    touch(reserve(std::stoll(words.at(0)) * mebibyte), std::stoll(words[0]) * mebibyte);
    say_ready();
    for (const pid_t first = getpid();; usleep(5000)) {
        if (fork() > 0 && getpid() != first) std::_Exit(0);
    }
}

std::int64_t host_available_bytes(int meminfo) {
    std::array<char, 256> text{};
    require(pread(meminfo, text.data(), text.size() - 1, 0) > 0, "meminfo");
    return std::strtoll(std::strstr(text.data(), "MemAvailable:") + std::strlen("MemAvailable:"), nullptr, 10) * 1024;
}

/// race LOG MIB MIB_PER_S own|host: reads the line from stdin, in bytes of its own or of MemAvailable, then grows.
void race(const Words& words) {
    race_log = reinterpret_cast<RaceLog*>(reserve(sizeof(RaceLog), create(words.at(0))));
    race_log->bytes_at_end = 0;
    if (std::signal(SIGTERM, [](int) {
            race_log->last_alive_ns = now_ns();
            std::_Exit(0);
        }) == SIG_IGN) {
        std::signal(SIGTERM, SIG_IGN);
    }
    const auto bytes = std::stoll(words.at(1)) * mebibyte;
    const int meminfo = words.at(3) == "host" ? open("/proc/meminfo", O_RDONLY) : -1;
    say_ready();
    std::array<char, 32> line{};
    require(read(STDIN_FILENO, line.data(), line.size() - 1) > 0, "stdin");
    const auto line_bytes = std::stoll(line.data());
    bool crossed = false;
    char* memory = reserve(bytes);
    // Under emulation one huge page takes 10 ms to fault in, which would be the resolution of the measurement.
    madvise(memory, static_cast<std::size_t>(bytes), MADV_NOHUGEPAGE);
    fill(memory, bytes, std::stoll(words.at(2)), [&](std::int64_t done) {
        const auto time_ns = now_ns();
        crossed = crossed || (meminfo >= 0 ? host_available_bytes(meminfo) < line_bytes : done > line_bytes);
        if (!crossed) race_log->last_under_line_ns = time_ns;
        if (!crossed) race_log->bytes_at_line = done;
        race_log->last_alive_ns = time_ns;
        race_log->bytes_at_end = done;
    });
    rest();
}

/// serve COUNT: a request of 1 ms of CPU every 5 ms. Prints the 99th percentile of their latency, in microseconds.
void serve(const Words& words) {
    constexpr std::int64_t work_ns = 1'000'000;
    say_ready();
    require(std::getchar() != EOF, "stdin");
    std::vector<std::int64_t> latencies_ns(std::stoul(words.at(0)));
    for (auto& latency_ns : latencies_ns) {
        const auto arrival_ns = now_ns() + 4 * work_ns;
        sleep_until(arrival_ns);
        for (const auto done_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + work_ns;
             now_ns(CLOCK_THREAD_CPUTIME_ID) < done_ns;) {
        }
        latency_ns = now_ns() - arrival_ns;
    }
    std::sort(latencies_ns.begin(), latencies_ns.end());
    std::printf("%ld\n", latencies_ns[latencies_ns.size() * 99 / 100] / 1000);
}

/// reread LIST: reads each file named in LIST once a second, through a held descriptor. The floor for any monitor.
void reread(const Words& words) {
    std::vector<int> files;
    std::array<char, 8192> text{};
    for (FILE* list = std::fopen(words.at(0).c_str(), "r"); std::fscanf(list, "%4095s", text.data()) == 1;) {
        require(files.emplace_back(open(text.data(), O_RDONLY)) >= 0, text.data());
    }
    say_ready();
    for (auto due_ns = now_ns();; sleep_until(due_ns += second_ns)) {
        for (const int file : files) require(pread(file, text.data(), text.size(), 0) > 0, "read");
    }
}

}  // namespace

int main(int count, char** arguments) try {
    Words words(arguments + 1, arguments + count);
    // Process 1 of a container would otherwise not die of it.
    std::signal(SIGTERM, [](int) { std::_Exit(128 + SIGTERM); });
    bool waits = false;
    for (; words.at(0).starts_with("--"); words.erase(words.begin())) {
        if (words[0] == "--ignore-term") std::signal(SIGTERM, SIG_IGN);
        if (words[0] == "--default-term") std::signal(SIGTERM, SIG_DFL);
        waits = waits || words[0] == "--wait";
        if (words[0] != "--join") continue;
        words.erase(words.begin());
        const int procs = open(words.at(0).c_str(), O_WRONLY);
        require(write(procs, "0", 1) == 1 && close(procs) == 0, words[0]);
    }
    // What it allocated before joining stays charged elsewhere, and a real container owns some memory.
    touch(reserve(step_bytes / 2), step_bytes / 2);
    if (waits) await_signal(SIGUSR1);
    const std::string mode = words.at(0);
    words.erase(words.begin());
    if (mode == "sleep") rest();
    if (mode == "exec") {
        char** command = arguments + count - words.size();
        require(execvp(command[0], command) == 0, words.at(0));
    }
    const std::map<std::string, void (*)(const Words&)> modes{
        {"hold", hold},         {"cache", cache}, {"spin", spin},     {"fidget", fidget}, {"bomb", bomb},
        {"race", race},         {"serve", serve}, {"reread", reread}, {"lock", lock},     {"hoard", hoard},
        {"scribble", scribble}, {"tidy", tidy},   {"browse", browse}, {"job", job}};
    modes.at(mode)(words);
} catch (const std::exception& error) {
    std::fprintf(stderr, "workload: bad usage (%s); the modes are described in its source\n", error.what());
    return 2;
}
