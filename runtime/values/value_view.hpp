#pragma once

#include <streamfile/store.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/values/value_steps.hpp"

#include <map>

namespace streamfile::detail {

/// The values as one call of a handler, or one token, sees them: the file's, with the changes that
/// the call has made for any of its messages. A value that was read once stays the same. Each
/// function notes what it does in the steps of the message that it is called for. Thread-safe,
/// because a batch handler may work on its messages in several threads.
class ValueView {
public:
    /// Stands for one message of the call.
    struct User {
        /// Tells the messages apart.
        const void* id;
        ValueSteps& steps;
    };

    Result<std::optional<std::string>> get(const Store& store, User user, std::string_view name);
    Result<std::vector<NamedValue>> scan(const Store& store, User user, std::string_view prefix);
    /// Sets the value, or erases it if there is no `value`.
    void change(User user, std::string_view name, std::optional<std::string_view> value,
                std::optional<std::chrono::nanoseconds> lifetime);

    /// Makes this new view go on from the steps that a token has taken over. The token is settled
    /// by itself, so it needs the changes of other messages that it has read to be in the file.
    void take_over(User user);

private:
    struct Seen {
        std::optional<std::string> value;
        std::optional<std::chrono::nanoseconds> lifetime;
        /// The message that has changed the value or, if none has, the last one that has read it.
        const void* user = nullptr;
        bool is_changed = false;
    };
    using SeenValues = std::map<std::string, Seen, std::less<>>;

    void note_read(User user, SeenValues::value_type& read) SF_REQUIRES(mutex_);

    Mutex mutex_;
    SeenValues seen_ SF_GUARDED_BY(mutex_);
    std::uint64_t step_count_ SF_GUARDED_BY(mutex_) = 0;
};

}  // namespace streamfile::detail
