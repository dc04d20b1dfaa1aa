#pragma once

/// @file
/// The base class of all brokers, through which a program subscribes handlers and gets publishers.

#include <streamfile/codec.hpp>
#include <streamfile/context.hpp>
#include <streamfile/export.hpp>
#include <streamfile/publisher.hpp>
#include <streamfile/subscription.hpp>

#include <exception>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace streamfile {

namespace detail {

class Connection;
class SubscriptionSet;
struct AppEnvironment;

template <class Answer, class Function, class Message, class Contexts>
Answer call_handler(Function& function, Message&& message, Contexts& contexts) {
    if constexpr (std::is_invocable_r_v<Answer, Function&, Message, Contexts&>) {
        return function(std::forward<Message>(message), contexts);
    } else if constexpr (std::is_invocable_r_v<Answer, Function&, Message>) {
        return function(std::forward<Message>(message));
    } else {
        static_assert(std::is_same_v<Answer, Outcomes>,
                      "a handler must be Outcome(const T&) or Outcome(const T&, Context&), where T "
                      "is Record or the T of subscribe<T>");
        static_assert(
            std::is_same_v<Answer, Outcome>,
            "a batch handler must take std::span<const T> and perhaps std::span<Context>, where T "
            "is Record or the T of subscribe_batch<T>, and return an Outcome or a vector of them");
        return {};
    }
}

template <class T, class Codec>
Result<T> decode(const Codec& codec, const Context& context) {
    try {
        return codec.decode(context.record().payload);
    } catch (const std::exception& exception) {
        return tl::unexpected(Error{ErrorCode::invalid_argument, exception.what()});
    }
}

/// Sorts the messages of a batch into those that decoded, which go to the handler, and those that
/// did not, which get the outcome `undecodable`.
class STREAMFILE_API DecodedBatch {
public:
    void accept(Context context);
    void refuse(std::string reason);
    [[nodiscard]] std::span<Context> contexts() { return accepted_; }
    /// Returns the outcomes of the whole batch. `call` runs the handler on the accepted messages.
    Outcomes finish(const std::function<Outcomes()>& call);

private:
    std::vector<Context> accepted_;
    std::vector<Outcome> outcomes_;
};

}  // namespace detail

/// The source and destination of an app's messages. Its subscriptions start with the app, which
/// reports any mistakes. Any thread may add one to a running app, and must then call its `start`.
/// Do not derive from this class.
///
/// On a file, a subscription's key may be a pattern, in which `*` stands for any run of characters.
/// A pattern also matches keys that appear later, but never the subscription's own dead-letter key
/// or `out_retry` key.
///
/// A handler takes the message and, if it wants, a `Context&`, and returns an `Outcome`. It may be
/// move-only. It is called on one of the app's threads, or on several at once if
/// `Subscription::workers` is more than 1.
class STREAMFILE_API Broker {
public:
    Broker(Broker&&) noexcept;
    Broker& operator=(Broker&&) = delete;
    virtual ~Broker();

    /// Calls the handler with each record of the key, as a `const Record&` that is neither decoded
    /// nor copied.
    template <class Function>
    Subscription& subscribe(std::string_view key, Function handler) {
        return add(key, [function = share(std::move(handler))](Context& context) -> Outcome {
            return detail::call_handler<Outcome>(*function, context.record(), context);
        });
    }

    /// Calls the handler with each payload of the key, decoded as a `T`, which it may take by
    /// value.
    template <class T, class Function, Decoder<T> Codec = DefaultCodec<T>>
    Subscription& subscribe(std::string_view key, Function handler, Codec codec = {}) {
        return add(key,
                   [function = share(std::move(handler)),
                    decoder = std::move(codec)](Context& context) -> Outcome {
                       Result<T> value = detail::decode<T>(decoder, context);
                       if (!value)
                           return {Outcome::Kind::undecodable, std::move(value.error().message)};
                       return detail::call_handler<Outcome>(*function, *std::move(value), context);
                   });
    }

    /// Subscribes a batch handler. It takes a `std::span<const Record>` and, if it wants, a
    /// `std::span<Context>` of the same size, and returns `Outcomes`. A batch is settled in one
    /// commit.
    template <class Function>
    Subscription& subscribe_batch(std::string_view key, Function handler) {
        return add_batch(
            key, [function = share(std::move(handler))](std::span<Context> contexts) -> Outcomes {
                std::vector<Record> records;
                records.reserve(contexts.size());
                for (const Context& context : contexts) records.push_back(context.record());
                return detail::call_handler<Outcomes>(*function, std::span{records}, contexts);
            });
    }

    /// Subscribes a batch handler that takes decoded values, as a `std::span<const T>`. Messages
    /// that do not decode are left out of the span.
    template <class T, class Function, Decoder<T> Codec = DefaultCodec<T>>
    Subscription& subscribe_batch(std::string_view key, Function handler, Codec codec = {}) {
        return add_batch(key, [function = share(std::move(handler)),
                               decoder = std::move(codec)](std::span<Context> all) {
            detail::DecodedBatch batch;
            std::vector<T> values;
            for (Context& context : all) {
                if (Result<T> value = detail::decode<T>(decoder, context)) {
                    values.push_back(*std::move(value));
                    batch.accept(std::move(context));
                } else {
                    batch.refuse(std::move(value.error().message));
                }
            }
            return batch.finish([&]() -> Outcomes {
                std::span<Context> contexts = batch.contexts();
                return detail::call_handler<Outcomes>(*function, std::span{values}, contexts);
            });
        });
    }

    /// Returns a publisher for this broker. This function is thread-safe, and may be called before
    /// the app starts or after it stops.
    [[nodiscard]] Publisher publisher() const;

protected:
    Broker();

private:
    friend detail::RuntimeAccess;

    virtual Result<std::shared_ptr<detail::Connection>> connect(
        const detail::AppEnvironment& environment) = 0;

    /// Wraps a handler that may be move-only, since `std::function` must be able to copy what it
    /// holds.
    template <class Function>
    static std::shared_ptr<Function> share(Function function) {
        return std::make_shared<Function>(std::move(function));
    }
    Subscription& add(std::string_view key, Handler handler);
    Subscription& add_batch(std::string_view key, BatchHandler handler);

    std::shared_ptr<detail::SubscriptionSet> subscriptions_;
    std::shared_ptr<detail::ConnectionHolder> holder_;
};

}  // namespace streamfile
