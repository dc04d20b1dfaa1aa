#include <streamfile/context.hpp>

#include "format/errors/try.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/dispatch/dispatcher.hpp"

namespace streamfile {
namespace {

detail::Effects& effects_of(detail::Delivery& delivery) {
    if (!delivery.effects) delivery.effects = std::make_unique<detail::Effects>();
    return *delivery.effects;
}

}  // namespace

std::string MessageId::to_string() const {
    return fmt::format("{}/{}/{}", origin, key, sequence);
}

std::uint32_t Context::attempt() const {
    return delivery_->attempt;
}

MessageId Context::id() const {
    return delivery_->dispatcher->source().id_of(*delivery_);
}

std::string_view Context::subscription() const {
    const detail::Dispatcher& dispatcher = *delivery_->dispatcher;
    return dispatcher.settings().replay ? std::string_view{} : dispatcher.status().name();
}

std::stop_token Context::stop_token() const {
    return delivery_->dispatcher->status().control().stop_token();
}

void Context::seek(Position position) {
    const detail::Dispatcher& dispatcher = *delivery_->dispatcher;
    if (!dispatcher.source().can_seek()) {
        dispatcher.status().log(LogLevel::error, "a seek is ignored: only a file can seek");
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
    if (delivery_->deferred) {
        const auto refused =
            detail::fail(ErrorCode::invalid_argument,
                         "cannot publish: after defer, use the token's own context");
        delivery_->dispatcher->status().log(LogLevel::error, refused.value().message);
        return refused;
    }
    detail::Effects& effects = effects_of(*delivery_);
    detail::Commit* records = &effects.records;
    const detail::Dispatcher& dispatcher = *delivery_->dispatcher;
    const auto& holder =
        broker != nullptr ? detail::RuntimeAccess::holder(*broker) : dispatcher.holder();
    if (const Result<void> supported = holder->check_supported(record); !supported) {
        return refuse(supported.error());
    }
    // Many messages are settled in one commit, and this record must not be able to fail the others.
    if (record.expected_last && holder == dispatcher.holder()) {
        return refuse({ErrorCode::invalid_argument,
                       "a record that a handler publishes to its own file takes no expected_last"});
    }
    if (holder != dispatcher.holder() || !dispatcher.source().commits_effects()) {
        if (effects.elsewhere.empty() || effects.elsewhere.back().first != holder) {
            effects.elsewhere.emplace_back(
                holder, detail::Commit{detail::Purpose::publish, holder->name_check});
        }
        records = &effects.elsewhere.back().second;
    }
    records->add(record);
    if (const auto checked = records->view(); !checked) return refuse(checked.error());
    return {};
}

Result<void> Context::refuse(const Error& error) {
    detail::Effects& effects = effects_of(*delivery_);
    if (!effects.error) effects.error = error;
    return tl::unexpected(error);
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
    (void)settle(deferral_->dispatcher->is_halted() ? Outcome{Outcome::Kind::abandoned} : retry());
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
    const bool accepted = deferral->dispatcher->settle({&delivery, 1});
    if (delivery->refusal) return tl::unexpected(*delivery->refusal);
    if (accepted && delivery->outcome.kind() != Outcome::Kind::abandoned) return {};
    return detail::fail(ErrorCode::closed,
                        "subscription {} has stopped: record {} will be delivered again",
                        deferral->dispatcher->status().name(), delivery->record.sequence);
}

}  // namespace streamfile
