#pragma once

#include <sys/types.h>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Real processes for tests. A system call that fails throws, and so does a wait in which the child
// does nothing for two minutes.
namespace streamfile::testing {

/// A program and its arguments. No shell is involved, and a bare name is looked up on `PATH`.
using Command = std::vector<std::string>;

/// The path of a program of this build, as in `built("tools/ssdump")`.
std::string built(std::string_view program);

struct Finished {
    /// As a shell reports it: the exit status, or 128 plus the signal that ended the process.
    int status = 0;
    /// The standard output, without the lines that `Child::read_line` has returned.
    std::string out;
    std::string err;
};

/// A running program, with pipes for its three standard streams. The destructor kills it unless
/// `wait` was called.
class Child {
public:
    explicit Child(const Command& command);
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child();

    /// Writes to the program's standard input, and collects its output meanwhile so that neither
    /// side blocks the other. Returns false if the program closed its input first.
    bool write(std::string_view bytes);
    void close_input();

    /// Waits for the next whole line of standard output, and returns it without the LF. Returns
    /// nothing at the end of the output.
    std::optional<std::string> read_line();
    /// Stops reading the program's standard output, as `head` does.
    void close_output();

    void signal(int number) const;
    [[nodiscard]] pid_t pid() const { return pid_; }

    /// Closes the program's input, collects the rest of its output, and waits for it to end. Call
    /// this only once.
    Finished wait();

private:
    /// One end of a pipe.
    class End {
    public:
        End() = default;
        End(const End&) = delete;
        End& operator=(const End&) = delete;
        ~End() { reset(); }
        void reset(int descriptor = -1);
        [[nodiscard]] int get() const { return descriptor_; }
        explicit operator bool() const { return descriptor_ >= 0; }

    private:
        int descriptor_ = -1;
    };

    static void connect(End& reading, End& writing);
    static void collect(End& from, std::string& into);
    /// Waits until a pipe is ready, and then writes some of `input` or collects some output.
    /// Returns what is left of `input`.
    std::string_view exchange(std::string_view input = {});

    std::string program_;
    pid_t pid_ = 0;
    End in_;
    End out_;
    End err_;
    Finished finished_;
    std::size_t out_taken_bytes_ = 0;
};

/// Runs a program to its end.
Finished run(const Command& command, std::string_view input = {});

}  // namespace streamfile::testing
