#pragma once

#include "engine/io/descriptor.hpp"

#include <functional>
#include <type_traits>

namespace streamfile::bench {

/// A forked copy of this process, which sends values back.
class ChildProcess {
public:
    /// The child's end of the pipe.
    class Parent {
    public:
        explicit Parent(int descriptor) : descriptor_(descriptor) {}

        template <class T>
            requires std::is_trivially_copyable_v<T>
        Result<void> send(const T& value) const {
            return send(&value, sizeof value);
        }

    private:
        Result<void> send(const void* bytes, std::size_t size) const;

        int descriptor_;
    };

    /// Forks a child that runs `body` and prints its error, if any. The child is killed if this
    /// process dies.
    static Result<ChildProcess> start(const std::function<Result<void>(const Parent&)>& body);
    ChildProcess(ChildProcess&& other) noexcept;
    /// Kills the child with SIGKILL, and waits for it.
    ~ChildProcess();

    [[nodiscard]] Result<void> signal(int number) const;

    template <class T>
        requires std::is_trivially_copyable_v<T>
    Result<T> receive() const {
        T value;
        return receive(&value, sizeof value).map([&] { return value; });
    }

private:
    ChildProcess(pid_t id, detail::Descriptor pipe) : id_(id), pipe_(std::move(pipe)) {}
    Result<void> receive(void* bytes, std::size_t size) const;

    pid_t id_;
    detail::Descriptor pipe_;
};

}  // namespace streamfile::bench
