#include "engine/io/subprocess.hpp"
#include "engine/replica/place.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"

#include <sys/stat.h>
#include <charconv>
#include <utility>
#include <vector>

namespace streamfile::detail {
namespace {

namespace fs = std::filesystem;

/// Runs the commands of rclone on one remote path.
class Rclone {
public:
    Rclone(std::string name, CheckGoOn go_on) : name_(std::move(name)), go_on_(std::move(go_on)) {}

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::string remote(std::string_view path) const {
        std::string joined = name_.substr(rclone_prefix.size());
        if (!path.empty() && !joined.ends_with(':') && !joined.ends_with('/')) joined += '/';
        return joined += path;
    }

    /// Returns the command's output. Fails with `not_found` if a file or a folder does not exist.
    Result<ScratchFile> run(std::vector<std::string> words, const ScratchFile& input) const {
        // The shell is there only to set the umask, so that what rclone writes to a local disk is
        // open to nobody else. rclone retries little, because its caller does.
        words.insert(words.begin(), {"/bin/sh", "-c", R"(umask 077 && exec rclone "$@")", "sh",
                                     "--log-format=", "--ask-password=false", "--retries=1",
                                     "--low-level-retries=2", "--contimeout=10s", "--timeout=60s"});
        Ended ended = SF_TRY(run_subprocess(std::move(words), input, go_on_));
        constexpr int no_folder = 3;
        constexpr int no_file = 4;
        constexpr int no_program = 127;
        if (ended.status == 0) return std::move(ended.output);
        if (ended.status == no_program) {
            return fail(ErrorCode::io,
                        "{} needs the program rclone, which is not on PATH; install the package "
                        "rclone",
                        name_);
        }
        std::string cause = fmt::format("it ended with status {}", ended.status);
        SF_TRY(ended.errors.for_each_line([&](std::string_view line) {
            // The first line of its last message says most. Further lines are indented.
            if (!line.empty() && line.front() != '\t' && line.front() != ' ') cause = line;
        }));
        const bool is_absent = ended.status == no_folder || ended.status == no_file;
        return fail(is_absent ? ErrorCode::not_found : ErrorCode::io,
                    "cannot use {}: rclone says {}", name_, quoted(cause, 1000));
    }

    /// Runs a command that reads `lines`. A file or a folder that does not exist counts as empty.
    Result<ScratchFile> run_on(std::vector<std::string> words,
                               std::span<const std::string> lines = {}) const {
        std::string text;
        for (const std::string& line : lines) text += line + '\n';
        ScratchFile input = SF_TRY(ScratchFile::create());
        SF_TRY(input.write(Offset{0}, text));
        Result<ScratchFile> output = run(std::move(words), input);
        return output || output.error().code != ErrorCode::not_found ? std::move(output)
                                                                     : ScratchFile::create();
    }

private:
    std::string name_;
    CheckGoOn go_on_;
};

class RcloneUpload final : public Upload {
public:
    RcloneUpload(const Rclone& rclone, ScratchFile file)
        : rclone_(rclone), file_(std::move(file)) {}

    Result<void> write(Offset offset, std::string_view bytes) override {
        return file_.write(offset, bytes);
    }
    Result<void> finish(std::string_view path) override {
        const std::string size = fmt::format("--size={}", SF_TRY(file_.size_bytes()));
        SF_TRY(rclone_.run({"rcat", size, "--", rclone_.remote(path)}, file_));
        return {};
    }

private:
    const Rclone& rclone_;
    ScratchFile file_;
};

class RclonePlace final : public ReplicaPlace {
public:
    explicit RclonePlace(Rclone rclone) : rclone_(std::move(rclone)) {}

    [[nodiscard]] const std::string& name() const override { return rclone_.name(); }

    Result<void> list(std::string_view folder, const OnName& visit) override {
        const ScratchFile listed = SF_TRY(
            rclone_.run_on({"lsf", "--format=sp", "--separator= ", "--", rclone_.remote(folder)}));
        return listed.for_each_line([&](std::string_view line) {
            const std::string_view name = line.substr(line.find(' ') + 1);
            std::uint64_t size_bytes = 0;
            if (name.ends_with('/')) {
                visit(name.substr(0, name.size() - 1), std::nullopt);
            } else if (std::from_chars(line.begin(), line.end(), size_bytes).ec == std::errc{}) {
                visit(name, size_bytes);
            }
        });
    }

    Result<std::string> read(std::string_view path, std::size_t max_bytes) override {
        const std::string count = fmt::format("--head={}", max_bytes);
        return SF_TRY(rclone_.run_on({"cat", count, "--", rclone_.remote(path)})).start(max_bytes);
    }

    Result<void> fetch(std::string_view folder, std::span<const std::string> names,
                       const fs::path& scratch, const OnFile& visit) override {
        // An absolute path keeps rclone from taking a name with a colon for a remote.
        std::error_code error;
        const fs::path local = fs::absolute(scratch, error);
        if (!error) fs::remove_all(local, error);
        if (error) return system_failure(error.value(), "clear", scratch);
        if (::mkdir(local.c_str(), S_IRWXU) != 0) return system_failure(errno, "create", scratch);
        const Result<void> fetched = download(folder, names, local, visit);
        fs::remove_all(local, error);
        if (error && fetched) return system_failure(error.value(), "remove", scratch);
        return fetched;
    }

    // rclone makes a folder along with its first file.
    Result<void> make_folder(std::string_view /*folder*/, const fs::path& /*original*/) override {
        return {};
    }

    Result<std::unique_ptr<Upload>> upload(const fs::path& /*original*/) override {
        return std::make_unique<RcloneUpload>(rclone_, SF_TRY(ScratchFile::create()));
    }

    Result<void> remove(std::string_view folder, std::span<const std::string> names) override {
        SF_TRY(rclone_.run_on(
            {"delete", "--files-from-raw=-", "--no-traverse", "--", rclone_.remote(folder)},
            names));
        return {};
    }

    Result<void> remove_folder(std::string_view folder) override {
        SF_TRY(rclone_.run_on({"rmdirs", "--", rclone_.remote(folder)}));
        return {};
    }

private:
    Result<void> download(std::string_view folder, std::span<const std::string> names,
                          const fs::path& local, const OnFile& visit) {
        SF_TRY(rclone_.run_on({"copy", "--files-from-raw=-", "--no-traverse", "--transfers=8", "--",
                               rclone_.remote(folder), local},
                              names));
        return folder_place(local)->fetch("", names, {}, visit);
    }

    Rclone rclone_;
};

}  // namespace

Result<std::unique_ptr<ReplicaPlace>> rclone_place(std::string name, CheckGoOn go_on) {
    if (name.find(':', rclone_prefix.size()) == std::string::npos) {
        return fail(ErrorCode::invalid_argument,
                    "{} names no remote; write rclone:REMOTE:PATH, with a REMOTE that 'rclone "
                    "listremotes' shows",
                    quoted(name));
    }
    return std::make_unique<RclonePlace>(Rclone{std::move(name), std::move(go_on)});
}

}  // namespace streamfile::detail
