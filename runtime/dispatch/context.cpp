#include <streamfile/context.hpp>

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/broker/publish_span.hpp"
#include "runtime/dispatch/dispatcher.hpp"

namespace streamfile {
namespace {

detail::Effects& effects_of(detail::Delivery& delivery) {
    if (!delivery.effects) delivery.effects = std::move(delivery.spare_effects);
    if (!delivery.effects) delivery.effects = std::make_unique<detail::Effects>();
    return *delivery.effects;
}

/// Notes that the handler could not do `action`, so that it cannot ack as if it had.
tl::unexpected<Error> note_failure(detail::Delivery& delivery, std::string_view action,
                                   const Error& error) {
    std::optional<std::string>& failure = effects_of(delivery).failure;
    if (!failure) failure = fmt::format("cannot {}: {}", action, error.message);
    return tl::unexpected(error);
}

Result<void> check_not_deferred(const detail::Delivery& delivery, std::string_view action) {
    if (!delivery.deferred) return {};
    const auto refused = detail::fail(
        ErrorCode::invalid_argument, "cannot {}: after defer, use the token's own context", action);
    delivery.dispatcher->status().log(LogLevel::error, refused.value().message);
    return refused;
}

/// Calls `use(store, user)` for the message, and notes any failure.
template <class Use>
auto use_values(detail::Delivery& delivery, const Use& use)
    -> std::invoke_result_t<Use, const Store&, detail::ValueView::User> {
    constexpr std::string_view action = "use a value";
    SF_TRY(check_not_deferred(delivery, action));
    const Store* store = delivery.dispatcher->source().store();
    if (store == nullptr) {
        return note_failure(
            delivery, action,
            {ErrorCode::invalid_argument, "only a subscription on a file has values"});
    }
    auto result = use(*store, {&delivery, effects_of(delivery).value_steps});
    if (!result) return note_failure(delivery, action, result.error());
    return result;
}

}  // namespace

std::string MessageId::to_string() const {
    return fmt::format("{}/{}/{}", origin, key, sequence);
}

std::uint32_t Context::attempt() const {
    return delivery_->attempt;
}

MessageId Context::id() const {
    Result<MessageId> id = delivery_->dispatcher->source().id_of(*delivery_);
    if (!id) note_failure(*delivery_, "find the message's id", id.error());
    return std::move(id).value_or(MessageId{});
}

std::string_view Context::subscription() const {
    const detail::Dispatcher& dispatcher = *delivery_->dispatcher;
    return dispatcher.settings().replay ? std::string_view{} : dispatcher.status().name();
}

std::stop_token Context::stop_token() const {
    if (delivery_->call) return delivery_->call->stop.get_token();
    return delivery_->dispatcher->status().stop_token();
}

void Context::seek(Position position) {
    const detail::Dispatcher& dispatcher = *delivery_->dispatcher;
    if (!dispatcher.source().can_seek()) {
        dispatcher.status().log(
            LogLevel::error,
            "a seek is ignored: only a file can seek, and neither a shared subscription nor "
            "a replay of a pattern can");
    } else if (delivery_->deferred) {
        dispatcher.status().log(LogLevel::error,
                                "a seek is ignored: after defer, use the token's own context");
    } else {
        effects_of(*delivery_).seek = position;
    }
}

Token Context::defer() {
    Token token;
    if (!delivery_->deferred) token.deferral_ = delivery_->dispatcher->defer(*delivery_);
    return token;
}

Result<void> Context::stage(const Publisher* broker, const NewRecord& record) {
    SF_TRY(check_not_deferred(*delivery_, "publish"));
    detail::Effects& effects = effects_of(*delivery_);
    detail::Commit* records = &effects.records;
    detail::Effects::Spans* spans = &effects.spans;
    const detail::Dispatcher& dispatcher = *delivery_->dispatcher;
    const auto& holder =
        broker != nullptr ? detail::RuntimeAccess::holder(*broker) : dispatcher.holder();
    if (const Result<void> supported = holder->check_supported(record); !supported) {
        return refuse(supported.error());
    }
    if (holder != dispatcher.holder() || !dispatcher.source().commits_effects()) {
        if (effects.elsewhere.empty() || effects.elsewhere.back().holder != holder) {
            effects.elsewhere.push_back(
                {holder, detail::Commit{detail::Purpose::publish, holder->name_check}});
        }
        records = &effects.elsewhere.back().records;
        spans = &effects.elsewhere.back().spans;
    } else if (record.expected_last) {
        effects.expects_last = true;
    }
    if (delivery_->span) [[unlikely]] {
        spans->push_back(detail::add_traced(*dispatcher.holder()->tracer, holder->system, record,
                                            delivery_->span.get(), *records));
    } else {
        records->add(record);
    }
    const auto checked = records->view();
    if (checked) return {};
    if (delivery_->span) detail::end_publish(*spans->back(), checked);
    return refuse(checked.error());
}

Result<void> Context::refuse(const Error& error) {
    return note_failure(*delivery_, "publish", error);
}

Result<std::optional<std::string>> Context::get(std::string_view name) {
    return use_values(*delivery_, [&](const Store& store, detail::ValueView::User user) {
        return delivery_->values->get(store, user, name);
    });
}

Result<std::vector<NamedValue>> Context::scan(std::string_view prefix) {
    return use_values(*delivery_, [&](const Store& store, detail::ValueView::User user) {
        return delivery_->values->scan(store, user, prefix);
    });
}

Result<void> Context::require(std::string_view name, std::optional<std::string_view> value) {
    if (SF_TRY(get(name)) == value) return {};
    return note_failure(*delivery_, "go on",
                        {ErrorCode::conflict, fmt::format("value {} is not as the handler requires",
                                                          detail::quoted(name))});
}

Result<void> Context::change(std::string_view name, std::optional<std::string_view> value,
                             std::optional<std::chrono::nanoseconds> lifetime) {
    return use_values(*delivery_, [&](const Store&, detail::ValueView::User user) -> Result<void> {
        SF_TRY(detail::check_value(name, value.value_or(""), lifetime));
        delivery_->values->change(user, name, value, lifetime);
        return {};
    });
}

Token::Token() = default;
Token::Token(Token&&) noexcept = default;

Token& Token::operator=(Token&& other) noexcept {
    Token taken{std::move(other)};
    std::swap(deferral_, taken.deferral_);
    return *this;
}

Token::~Token() {
    if (!deferral_) return;
    // The result can be ignored: if `settle` fails, the message stays unsettled and will be
    // delivered again.
    (void)settle(deferral_->dispatcher->status().is_halted() ? Outcome{Outcome::Kind::abandoned}
                                                             : retry());
}

Context& Token::context() {
    return *deferral_->context;
}

Result<void> Token::settle(Outcome outcome) {
    const std::unique_ptr<detail::Deferral> deferral = std::move(deferral_);
    if (!deferral) return detail::fail(ErrorCode::invalid_argument, "the token is empty");
    detail::Delivery* const delivery = &deferral->delivery;
    if (delivery->deferred) {
        return detail::fail(ErrorCode::invalid_argument, "the message has gone to another token");
    }
    delivery->outcome = std::move(outcome);
    const detail::SettleResult result = deferral->dispatcher->settle_token(*delivery);
    if (result == detail::SettleResult::timed_out) {
        return detail::fail(ErrorCode::timeout,
                            "the answer to record {} has come after the timeout of subscription {}",
                            delivery->record.sequence, deferral->dispatcher->status().name());
    }
    if (delivery->settlement.stays_in_lane &&
        delivery->settlement.action == detail::Settlement::Action::abandon) {
        return detail::fail(
            ErrorCode::conflict,
            "record {} is behind a retry in order, so subscription {} gets it again",
            delivery->record.sequence, deferral->dispatcher->status().name());
    }
    if (delivery->refusal) return tl::unexpected(*delivery->refusal);
    if (result == detail::SettleResult::call_again) {
        return detail::fail(
            ErrorCode::conflict,
            "a value that was read for record {} has changed, so subscription {} gets it again",
            delivery->record.sequence, deferral->dispatcher->status().name());
    }
    if (result != detail::SettleResult::refused &&
        delivery->outcome.kind() != Outcome::Kind::abandoned)
        return {};
    return detail::fail(ErrorCode::closed,
                        "subscription {} has stopped: record {} will be delivered again",
                        deferral->dispatcher->status().name(), delivery->record.sequence);
}

}  // namespace streamfile
