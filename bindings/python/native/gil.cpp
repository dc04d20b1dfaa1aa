#include "bindings/python/native/gil.hpp"

#include "engine/io/descriptor.hpp"

#include <unistd.h>
#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace streamfile::python {
namespace {

constexpr std::chrono::seconds longest_wait_for_visitors{1};

std::atomic<bool> has_exit_begun{false};
/// How many threads of the library are in Python, or on their way in.
std::atomic<int> visitors{0};

/// The thread's state, while it is inside a `WithoutGil`.
thread_local PyThreadState* released_state = nullptr;
thread_local int callback_depth = 0;

/// Runs `work`, which calls Python's C interface. If Python ends the thread meanwhile, the thread
/// sleeps until the process is gone. It must not be inlined, because a caller that is `noexcept`
/// would abort before the guard's destructor had run.
template <class Work>
[[gnu::noinline]] void sleep_if_ended(const Work& work) {
    struct Guard {
        bool has_returned = false;
        ~Guard() {
            while (!has_returned) ::pause();
        }
    } guard;
    work();
    guard.has_returned = true;
}

void take_gil(PyThreadState* state) {
    sleep_if_ended([state] { PyEval_RestoreThread(state); });
}

/// The count goes up before the flag is read, so `begin_exit` misses no visitor.
bool begin_visit() {
    ++visitors;
    if (!has_exit_begun) return true;
    --visitors;
    return false;
}

/// The Python state of a thread of the library.
struct VisitorState {
    PyThreadState* state = nullptr;
    detail::ProcessStamp process;

    ~VisitorState() {
        if (state == nullptr || !process.is_current() || !begin_visit()) return;
        take_gil(state);
        sleep_if_ended([this] { PyThreadState_Clear(state); });
        PyThreadState_DeleteCurrent();
        --visitors;
    }
};
thread_local VisitorState visitor;
/// Whether this thread has `visitor.state`, and is not inside Python.
thread_local bool is_between_visits = false;

}  // namespace

WithoutGil::WithoutGil() {
    released_state = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
    take_gil(std::exchange(released_state, nullptr));
}

WithGil::WithGil() {
    if (released_state != nullptr) {
        take_gil(std::exchange(released_state, nullptr));
        way_ = Way::came_back;
    } else if (!begin_visit()) {
        return;
    } else if (!is_between_visits && PyGILState_GetThisThreadState() != nullptr) {
        --visitors;
        way_ = Way::had_it;
    } else {
        if (!is_between_visits) visitor.state = PyThreadState_New(PyInterpreterState_Main());
        if (visitor.state == nullptr) {
            --visitors;
            return;
        }
        is_between_visits = false;
        take_gil(visitor.state);
        way_ = Way::visited;
    }
    ++callback_depth;
}

WithGil::~WithGil() {
    if (way_ == Way::refused) return;
    --callback_depth;
    if (way_ == Way::came_back) released_state = PyEval_SaveThread();
    if (way_ != Way::visited) return;
    PyEval_SaveThread();
    is_between_visits = true;
    --visitors;
}

bool is_in_callback() {
    return callback_depth > 0;
}

void begin_exit() {
    has_exit_begun = true;
    // A visitor may be about to create its state, which needs a living interpreter. One that stays
    // for longer is in a handler that hangs, or is a thread of the process that this was forked
    // from.
    const WithoutGil released;
    const auto deadline = std::chrono::steady_clock::now() + longest_wait_for_visitors;
    while (visitors > 0 && std::chrono::steady_clock::now() < deadline)
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
}

bool is_exiting() {
    return has_exit_begun;
}

py::object call(py::handle function, std::span<const py::handle> arguments, py::handle keywords) {
    static_assert(sizeof(py::handle) == sizeof(PyObject*));
    const auto* const pointers = reinterpret_cast<PyObject* const*>(arguments.data());
    const std::size_t positional = arguments.size() - (keywords ? py::len(keywords) : 0);
    PyObject* result = nullptr;
    sleep_if_ended([&] {
        result = PyObject_Vectorcall(function.ptr(), pointers, positional, keywords.ptr());
    });
    if (result == nullptr) throw py::error_already_set{};
    return py::reinterpret_steal<py::object>(result);
}

void report_unraisable(py::error_already_set& error) {
    error.restore();
    sleep_if_ended([] { PyErr_WriteUnraisable(nullptr); });
}

}  // namespace streamfile::python
