#pragma once

#include "engine/threads/annotations.hpp"
#include "format/errors/assert.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

// The standard mutexes, in a form that Clang's thread safety analysis understands.
// docs/architecture.md gives the order in which they are locked.
namespace streamfile::detail {

/// Tells the processor that this thread is spinning.
inline void relax_processor() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

class SF_THREAD_ANNOTATION(capability("mutex")) Mutex {
public:
    void lock() SF_ACQUIRES() {
        SF_ASSERT(!is_held());
        if (!mutex_.try_lock()) lock_contended();
        set_owner(true);
    }
    void unlock() SF_RELEASES() {
        SF_ASSERT(is_held());
        set_owner(false);
        mutex_.unlock();
    }
    [[nodiscard]] bool try_lock() SF_THREAD_ANNOTATION(try_acquire_capability(true)) {
        if (!mutex_.try_lock()) return false;
        set_owner(true);
        return true;
    }

    /// Asserts that the calling thread holds the mutex, and tells the analysis so. It is for code
    /// whose caller the analysis cannot see, such as a callback.
    void assert_held() const SF_THREAD_ANNOTATION(assert_capability(this)) { SF_ASSERT(is_held()); }

private:
    friend class Condition;

    /// Most mutexes are held for less time than it takes to sleep and be woken, so this spins for a
    /// moment before it sleeps.
    void lock_contended() {
        for (int tries = 0; tries < 40; ++tries) {
            relax_processor();
            if (mutex_.try_lock()) return;
        }
        mutex_.lock();
    }

#ifdef STREAMFILE_ASSERTIONS
    void set_owner(bool is_this_thread) {
        owner_.store(is_this_thread ? std::this_thread::get_id() : std::thread::id{},
                     std::memory_order_relaxed);
    }
    [[nodiscard]] bool is_held() const {
        return owner_.load(std::memory_order_relaxed) == std::this_thread::get_id();
    }

    std::atomic<std::thread::id> owner_{};
#else
    // A release build does not keep track of the owner, and evaluates no assertion.
    void set_owner(bool /*is_this_thread*/) {}
    [[nodiscard]] bool is_held() const;
#endif

    /// The wrapped mutex. Each declaration of a `Mutex` says what that one guards.
    std::mutex mutex_;
};

/// A mutex that is held around a call of the user's code, which may call back into the library.
class SF_THREAD_ANNOTATION(capability("mutex")) RecursiveMutex {
public:
    void lock() SF_ACQUIRES() { mutex_.lock(); }
    void unlock() SF_RELEASES() { mutex_.unlock(); }

private:
    /// The wrapped mutex. Each declaration of a `RecursiveMutex` says what that one guards.
    std::recursive_mutex mutex_;
};

/// Holds a mutex until the end of the scope.
template <class Lockable>
class SF_THREAD_ANNOTATION(scoped_lockable) Lock {
public:
    explicit Lock(Lockable& mutex) SF_ACQUIRES(mutex) : mutex_(mutex) { mutex.lock(); }
    /// Takes over a mutex that `try_lock` has locked.
    Lock(Lockable& mutex, std::adopt_lock_t /*tag*/) SF_REQUIRES(mutex) : mutex_(mutex) {}
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() SF_RELEASES() { mutex_.unlock(); }

private:
    Lockable& mutex_;
};

/// Releases a held mutex, and locks it again at the end of the scope.
class SF_THREAD_ANNOTATION(scoped_lockable) Unlock {
public:
    explicit Unlock(Mutex& mutex) SF_RELEASES(mutex) : mutex_(mutex) { mutex.unlock(); }
    Unlock(const Unlock&) = delete;
    Unlock& operator=(const Unlock&) = delete;
    ~Unlock() SF_RELEASES() { mutex_.lock(); }

private:
    Mutex& mutex_;
};

/// A condition variable for a `Mutex`. As with the standard one, a wait may end for no reason.
class Condition {
public:
    using Deadline = std::chrono::steady_clock::time_point;

    void notify_one() { condition_.notify_one(); }
    void notify_all() { condition_.notify_all(); }

    /// Waits for a notification, with `mutex` released. Returns false if the deadline has passed.
    bool wait(Mutex& mutex, Deadline deadline = Deadline::max()) SF_REQUIRES(mutex) {
        mutex.assert_held();
        mutex.set_owner(false);
        std::unique_lock lock{mutex.mutex_, std::adopt_lock};
        bool is_in_time = true;
        if (deadline == Deadline::max()) {
            condition_.wait(lock);
        } else {
            is_in_time = condition_.wait_until(lock, deadline) == std::cv_status::no_timeout;
        }
        lock.release();
        mutex.set_owner(true);
        return is_in_time;
    }

    /// Waits until `is_done()` or the deadline, and returns the last answer of `is_done`. Annotate
    /// a lambda that reads guarded fields with `SF_REQUIRES`. Clang's thread safety analysis is off
    /// in this function, because it cannot tell that `mutex` is the one that the lambda names.
    template <class IsDone>
    bool wait_until(Mutex& mutex, const IsDone& is_done, Deadline deadline = Deadline::max())
        SF_REQUIRES(mutex) SF_UNCHECKED {
        while (!is_done()) {
            if (!wait(mutex, deadline)) return is_done();
        }
        return true;
    }

private:
    /// The wrapped condition variable. It waits on the `std::mutex` inside the caller's `Mutex`.
    std::condition_variable condition_;
};

/// While this object lives, a stop request on `stop` wakes the threads that wait on `condition`.
/// The callback locks `mutex`, so do not create or destroy this object while holding that mutex.
class WakeOnStop {
public:
    WakeOnStop(const std::stop_token& stop, Mutex& mutex, Condition& condition)
        : callback_(stop, Wake{mutex, condition}) {}

private:
    struct Wake {
        void operator()() const {
            const Lock lock{mutex};
            condition.notify_all();
        }

        Mutex& mutex;
        Condition& condition;
    };

    std::stop_callback<Wake> callback_;
};

}  // namespace streamfile::detail
