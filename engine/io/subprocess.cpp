#include "engine/io/subprocess.hpp"

#include "format/errors/on_exit.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <csignal>
#include <thread>

namespace streamfile::detail {
namespace {

constexpr const char* scratch_file_name = "a file in memory";

std::vector<std::string> environment_with(std::vector<std::string> variables) {
    std::vector<std::string> environment;
    for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
    for (std::string& variable : variables) {
        const std::string prefix = variable.substr(0, variable.find('=') + 1);
        std::erase_if(environment, [&](const std::string& old) { return old.starts_with(prefix); });
        if (variable != prefix) environment.push_back(std::move(variable));
    }
    return environment;
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
    std::vector<char*> pointers;
    for (std::string& word : words) pointers.push_back(word.data());
    pointers.push_back(nullptr);
    return pointers;
}

}  // namespace

Result<ScratchFile> ScratchFile::create() {
    // If a standard stream is closed, the file gets its number. So it is moved above those.
    const Descriptor low{::memfd_create("streamfile", MFD_CLOEXEC)};
    Descriptor file{low ? ::fcntl(low.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1};
    if (!file) return system_failure(errno, "create", scratch_file_name);
    return ScratchFile{std::move(file)};
}

Result<void> ScratchFile::write(Offset offset, std::string_view bytes) {
    return write_at(descriptor_, offset, bytes, scratch_file_name);
}

Result<std::uint64_t> ScratchFile::size_bytes() const {
    struct stat status{};
    if (::fstat(descriptor_.get(), &status) == 0) return status.st_size;
    return system_failure(errno, "examine", scratch_file_name);
}

Result<std::string> ScratchFile::read(Offset offset, std::size_t max_bytes) const {
    std::string bytes(max_bytes, '\0');
    bytes.resize(SF_TRY(read_at(descriptor_, offset, bytes, scratch_file_name)));
    return bytes;
}

Result<std::string> ScratchFile::start(std::size_t max_bytes) const {
    return read(Offset{0}, max_bytes);
}

Result<void> ScratchFile::for_each_line(const std::function<void(std::string_view)>& visit) const {
    std::string rest;
    for (Offset at{0};;) {
        const std::string more = SF_TRY(read(at, 64 * kib));
        if (more.empty()) return {};
        at = at + more.size();
        rest += more;
        std::size_t begin = 0;
        for (std::size_t end = 0; (end = rest.find('\n', begin)) != rest.npos; begin = end + 1) {
            visit(std::string_view{rest}.substr(begin, end - begin));
        }
        rest.erase(0, begin);
    }
}

Result<pid_t> spawn(Spawn what) {
    const auto check = [&](int number) -> Result<void> {
        if (number == 0) return {};
        auto failure = system_failure(number, "run", fmt::format("'{}'", what.command.front()));
        if (number == ENOEXEC || number == ENOENT) {
            failure.value().message += "; a script needs a #! line with an interpreter that exists";
        }
        return failure;
    };

    posix_spawn_file_actions_t actions;
    SF_TRY(check(::posix_spawn_file_actions_init(&actions)));
    const OnExit destroy_actions{[&] { ::posix_spawn_file_actions_destroy(&actions); }};
    for (const auto& [from, to] : {std::pair{what.input, STDIN_FILENO},
                                   {what.output, STDOUT_FILENO},
                                   {what.errors, STDERR_FILENO}}) {
        if (from >= 0) SF_TRY(check(::posix_spawn_file_actions_adddup2(&actions, from, to)));
    }

    posix_spawnattr_t attributes;
    SF_TRY(check(::posix_spawnattr_init(&attributes)));
    const OnExit destroy_attributes{[&] { ::posix_spawnattr_destroy(&attributes); }};
    sigset_t all;
    sigset_t none;
    if (::sigfillset(&all) < 0 || ::sigemptyset(&none) < 0) SF_TRY(check(errno));
    SF_TRY(check(::posix_spawnattr_setsigdefault(&attributes, &all)));
    SF_TRY(check(::posix_spawnattr_setsigmask(&attributes, &none)));
    const int group = what.has_own_group ? POSIX_SPAWN_SETPGROUP : 0;
    SF_TRY(check(::posix_spawnattr_setflags(
        &attributes, static_cast<short>(POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | group))));

    std::vector<std::string> environment = environment_with(std::move(what.variables));
    pid_t child = 0;
    SF_TRY(check(::posix_spawnp(&child, what.command.front().c_str(), &actions, &attributes,
                                null_terminated(what.command).data(),
                                null_terminated(environment).data())));
    return child;
}

Result<Ended> run_subprocess(std::vector<std::string> command, const ScratchFile& input,
                             const std::function<Result<void>()>& go_on) {
    Ended ended{0, SF_TRY(ScratchFile::create()), SF_TRY(ScratchFile::create())};
    const pid_t child = SF_TRY(spawn({.command = std::move(command),
                                      .input = input.descriptor().get(),
                                      .output = ended.output.descriptor().get(),
                                      .errors = ended.errors.descriptor().get(),
                                      .has_own_group = true}));
    Result<void> may_go_on;
    int status = 0;
    for (pid_t reaped = 0; (reaped = ::waitpid(child, &status, WNOHANG)) != child;) {
        if (reaped < 0) return system_failure(errno, "wait for", "a child process");
        if (may_go_on) may_go_on = go_on();
        if (!may_go_on && ::kill(-child, SIGKILL) != 0 && errno != ESRCH) {
            return system_failure(errno, "kill", "a child process");
        }
        std::this_thread::sleep_for(std::chrono::milliseconds{5});
    }
    SF_TRY(may_go_on);
    ended.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return ended;
}

}  // namespace streamfile::detail
