#pragma once

#include "bindings/python/native/calls.hpp"
#include "engine/diagnostics/logging.hpp"
#include "engine/io/descriptor.hpp"
#include "engine/threads/background_thread.hpp"
#include "engine/threads/mutex.hpp"

#include <memory>

// Python may use an object from any thread, after it was closed, or after a fork, and may destroy
// it at any moment. These classes make all of that safe for the library's objects.
namespace streamfile::python {

/// Raises `ClosedError` in a child that was forked after the stamp was made.
inline void check_process(const detail::ProcessStamp& process, const char* what) {
    if (process.is_current()) return;
    raise(ErrorCode::closed, std::string{what} + " belongs to the process that this one was " +
                                 "forked from; make a new one here");
}

/// Destroys an object of the library, which may mean waiting for its threads. It needs the GIL.
template <class T>
void destroy(T* object, const detail::ProcessStamp& process) {
    // A forked child lacks those threads, and they may have held locks.
    if (!process.is_current()) return;
    // Python's garbage collector also runs inside a log sink, and so on one of those very threads.
    if (detail::is_in_log_sink()) {
        auto thread = detail::start_background_thread([object] { delete object; });
        if (thread) thread->detach();
        return;
    }
    Patience patience;
    without_gil([object] { delete object; });
}

/// Holds an object of the library until it is closed. Use it only with the GIL.
template <class T>
class Owned {
public:
    /// `what` names the object in errors, as in "the store".
    Owned(const char* what, T object)
        : what_(what), object_(new T(std::move(object)), [process = process_](T* owned) {
              destroy(owned, process);
          }) {}

    /// Returns the object, which lives at least as long as the pointer. Drop that with the GIL.
    [[nodiscard]] std::shared_ptr<T> get() const {
        check_process(process_, what_);
        if (!object_) raise(ErrorCode::closed, std::string{what_} + " is closed");
        return object_;
    }
    /// Closes this, and returns the object unless it was closed already or is a parent's.
    std::shared_ptr<T> take() {
        std::shared_ptr<T> taken = std::move(object_);
        return process_.is_current() ? taken : nullptr;
    }

private:
    const char* what_;
    detail::ProcessStamp process_;
    std::shared_ptr<T> object_;
};

/// Lets Python's threads take turns at an object that only one may use at a time.
class Turns {
public:
    /// `what` names the object in errors, as in "the batch".
    explicit Turns(const char* what) : what_(what) {}

    /// Calls `work` in this thread's turn. `work` has the GIL and may release it, but must not run
    /// Python code, which could ask for another turn.
    template <class Work>
    auto take(const Work& work) SF_UNCHECKED {
        check_process();
        // The thread whose turn it is may be waiting for the GIL.
        if (!mutex_.try_lock()) without_gil([this]() SF_UNCHECKED { mutex_.lock(); });
        const detail::Lock lock{mutex_, std::adopt_lock};
        return work();
    }

    /// Does `take` for a thread that has called `check_process`, and has then released the GIL.
    template <class Work>
    auto take_without_gil(const Work& work) {
        const detail::Lock lock{mutex_};
        return work();
    }
    void check_process() const { python::check_process(process_, what_); }

private:
    const char* what_;
    detail::ProcessStamp process_;
    /// Serialises the turns.
    detail::Mutex mutex_;
};

}  // namespace streamfile::python
