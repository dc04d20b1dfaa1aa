#include "bench/harness/interruption.hpp"
#include "bench/harness/server.hpp"
#include "bench/systems/relay.hpp"
#include "format/errors/try.hpp"

#include <hiredis/hiredis.h>
#include <span>

namespace streamfile::bench {
namespace {

/// Sends commands in a pipeline.
class RedisClient {
public:
    using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

    explicit RedisClient(std::uint16_t port) : context_(redisConnect(loopback, port), redisFree) {}

    Result<void> send(const std::vector<std::string_view>& command) {
        words_.clear();
        sizes_.clear();
        for (const std::string_view word : command) {
            words_.push_back(word.data());
            sizes_.push_back(word.size());
        }
        ++unanswered_;
        if (context_ && redisAppendCommandArgv(context_.get(), static_cast<int>(words_.size()),
                                               words_.data(), sizes_.data()) == REDIS_OK) {
            return {};
        }
        return failure();
    }

    /// Sends one more command, waits for all replies, and returns the last.
    Result<Reply> ask(const std::vector<std::string_view>& command) {
        SF_TRY(check_not_interrupted());
        SF_TRY(send(command));
        Reply reply{nullptr, freeReplyObject};
        for (; unanswered_ > 0; --unanswered_) {
            void* received = nullptr;
            if (redisGetReply(context_.get(), &received) != REDIS_OK) return failure();
            reply.reset(static_cast<redisReply*>(received));
            if (reply->type == REDIS_REPLY_ERROR) {
                return detail::fail(ErrorCode::io, "Redis: {}", reply->str);
            }
        }
        return reply;
    }

private:
    [[nodiscard]] tl::unexpected<Error> failure() const {
        return detail::fail(ErrorCode::io, "Redis: {}", context_ ? context_->errstr : "no memory");
    }

    std::unique_ptr<redisContext, decltype(&redisFree)> context_;
    std::vector<const char*> words_;
    std::vector<std::size_t> sizes_;
    std::size_t unanswered_ = 0;
};

std::string_view text_of(const redisReply* reply) {
    return {reply->str, reply->len};
}

}  // namespace

Result<Relayed> relay_in_redis(const RelayJob& job, const std::filesystem::path& program) {
    const Server server = SF_TRY(
        Server::start(program, {"--bind", loopback, "--dir", job.folder.string(), "--logfile",
                                "log", "--save", "", "--appendonly", "yes", "--appendfsync",
                                "everysec", "--auto-aof-rewrite-percentage", "0"}));
    RedisClient client{server.port};
    for (std::uint64_t record = 0; record < job.records; ++record) {
        SF_TRY(client.send({"XADD", "in", "*", "p", job.workload.payload(record)}));
        if (record % records_per_commit == 0) SF_TRY(client.ask({"PING"}));
    }
    SF_TRY(client.ask({"XGROUP", "CREATE", "in", "relay", "0", "MKSTREAM"}));

    const std::string count = std::to_string(records_per_commit);
    Relayed relayed;
    const Clock::time_point start = Clock::now();
    while (relayed.seen.records < job.records) {
        const RedisClient::Reply streams = SF_TRY(client.ask(
            {"XREADGROUP", "GROUP", "relay", "one", "COUNT", count, "STREAMS", "in", ">"}));
        if (streams->elements == 0) break;
        // A stream is its name and its entries. An entry is its id and its fields.
        const redisReply* entries = streams->element[0]->element[1];
        std::vector<std::string_view> ack{"XACK", "in", "relay"};
        for (const redisReply* entry : std::span{entries->element, entries->elements}) {
            const std::string_view payload = text_of(entry->element[1]->element[1]);
            relayed.seen.add(payload);
            SF_TRY(client.send({"XADD", "out", "*", "p", payload}));
            ack.push_back(text_of(entry->element[0]));
        }
        SF_TRY(client.ask(ack));
    }
    relayed.took = Clock::now() - start;
    relayed.stored = static_cast<std::uint64_t>(SF_TRY(client.ask({"XLEN", "out"}))->integer);
    return relayed;
}

}  // namespace streamfile::bench
