#include "bindings/python/native/results.hpp"

#include "bindings/python/native/slot_class.hpp"

#include <vector>

namespace streamfile::python {
namespace {

struct Field {
    const char* name;
    py::object value;
};

/// A field of the struct `from`, which has the same name in Python.
#define SF_FIELD(name) (Field{#name, to_python(from.name)})

/// Makes an instance of a dataclass of `_results.py`.
py::object make(const char* type, std::initializer_list<Field> fields) {
    const py::tuple names{fields.size()};
    std::vector<py::handle> values;
    for (const Field& field : fields) {
        names[values.size()] = py::str{field.name};
        values.push_back(field.value);
    }
    return call(from_package("_results", type), values, names);
}

/// Records mostly come in runs of one key, which then share one `str`.
py::object key_to_python(std::string_view key) {
    static std::string last_key;
    static py::handle last_text;
    if (!last_text || key != last_key) {
        py::object text = to_python(key);
        last_key = key;
        std::exchange(last_text, text.release()).dec_ref();
    }
    return py::reinterpret_borrow<py::object>(last_text);
}

py::object nanoseconds_of(Timestamp time) {
    return py::int_{time.time_since_epoch().count()};
}

}  // namespace

py::object to_python(std::string_view text) {
    PyObject* const decoded =
        PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
    if (decoded == nullptr) throw py::error_already_set{};
    return py::reinterpret_steal<py::object>(decoded);
}

py::object to_python(Timestamp time) {
    if (time == Timestamp::min()) return py::none{};
    return call(from_package("_records", "to_datetime"), {nanoseconds_of(time)});
}

py::object to_python(std::chrono::nanoseconds duration) {
    return call(from_package("_records", "to_timedelta"), {py::int_{duration.count()}});
}

py::object bytes_or_none(const std::optional<std::string>& value) {
    return value ? py::object{py::bytes{*value}} : py::none{};
}

py::object to_python(const Record& record) {
    // These are looked up only once, since this runs for each record.
    static const SlotClass<8> make_record{"_records",
                                          "Record",
                                          {"key", "sequence", "payload", "headers", "partition_key",
                                           "timestamp_ns", "deliver_at", "retry_for"}};
    static const py::handle headers_type = from_package("_records", "Headers").release();
    static const py::handle no_headers = from_package("_records", "NO_HEADERS").release();
    auto headers = py::reinterpret_borrow<py::object>(no_headers);
    if (!record.headers.empty()) {
        py::list pairs;
        for (const Header header : record.headers)
            pairs.append(py::make_tuple(to_python(header.name), to_python(header.value)));
        headers = call(headers_type, {pairs});
    }
    const bool is_plain = record.extension.empty();
    return make_record({key_to_python(record.key), py::int_{record.sequence},
                        py::bytes{record.payload.data(), record.payload.size()}, headers,
                        to_python(record.partition_key), nanoseconds_of(record.timestamp),
                        is_plain ? py::none{} : to_python(deliver_at(record)),
                        is_plain ? py::none{} : to_python(retry_for(record))});
}

py::object to_python(const TestMessage& message) {
    return to_python(Record{message.key,
                            message.sequence,
                            message.timestamp.value_or(Timestamp{}),
                            message.headers,
                            message.payload,
                            message.partition_key,
                            {}});
}

py::object to_python(const Appended& appended) {
    static const SlotClass<2> make_appended{"_records", "Appended", {"sequence", "duplicate"}};
    return make_appended({py::int_{appended.sequence}, py::bool_{appended.duplicate}});
}

py::object to_python(const Outcome& outcome) {
    return call(
        from_package("_outcomes", "Outcome"),
        {to_python(outcome.kind()), to_python(outcome.delay()), to_python(outcome.reason())});
}

py::object to_python(const Committed& from) {
    return make("Committed", {SF_FIELD(sequences), SF_FIELD(duplicates)});
}

py::object to_python(const Converted& from) {
    return make("Converted", {SF_FIELD(records), SF_FIELD(keys), SF_FIELD(renumbered_records),
                              SF_FIELD(merged_keys), SF_FIELD(rounded_times), SF_FIELD(left_state),
                              SF_FIELD(torn_tail_bytes), SF_FIELD(damage)});
}

py::object to_python(const DeadLetterInfo& from) {
    return make("DeadLetterInfo", {SF_FIELD(key), SF_FIELD(records), SF_FIELD(not_redriven)});
}

py::object to_python(const FileInfo& from) {
    return make("FileInfo", {SF_FIELD(kind), SF_FIELD(format), SF_FIELD(id), SF_FIELD(size_bytes),
                             SF_FIELD(disk_bytes), SF_FIELD(written_bytes), SF_FIELD(durable_bytes),
                             SF_FIELD(torn_tail_bytes), SF_FIELD(damage), SF_FIELD(keys),
                             SF_FIELD(key_count), SF_FIELD(records), SF_FIELD(stored_bytes)});
}

py::object to_python(const KeyInfo& from) {
    return make("KeyInfo", {SF_FIELD(key), SF_FIELD(first), SF_FIELD(last), SF_FIELD(records),
                            SF_FIELD(stored_bytes), SF_FIELD(latest)});
}

py::object to_python(const Loss& from) {
    return make("Loss", {SF_FIELD(key), SF_FIELD(first), SF_FIELD(last)});
}

py::object to_python(const MessageStanding& from) {
    return make("MessageStanding", {SF_FIELD(subscription), SF_FIELD(state), SF_FIELD(key),
                                    SF_FIELD(sequence), SF_FIELD(wait)});
}

py::object to_python(const Moved& from) {
    return make("Moved", {SF_FIELD(key),
                          {"from_sequence", to_python(from.from)},
                          {"to_sequence", to_python(from.to)},
                          SF_FIELD(cancelled_retries),
                          SF_FIELD(keys)});
}

py::object to_python(const NamedValue& from) {
    return make("NamedValue",
                {SF_FIELD(name), {"value", py::bytes{from.value}}, SF_FIELD(expires)});
}

py::object to_python(const Overview& from) {
    return make("Overview", {SF_FIELD(file), SF_FIELD(subscriptions), SF_FIELD(policies),
                             SF_FIELD(dead_letters)});
}

py::object to_python(const PolicyUse& from) {
    return make("PolicyUse", {SF_FIELD(key), SF_FIELD(policy), SF_FIELD(used_bytes),
                              SF_FIELD(needed_bytes), SF_FIELD(held_back_by)});
}

py::object to_python(const Purged& from) {
    return make("Purged", {SF_FIELD(keys), SF_FIELD(records), SF_FIELD(stored_bytes),
                           SF_FIELD(cancelled_messages)});
}

py::object to_python(const Redriven& from) {
    return make("Redriven", {SF_FIELD(sent), SF_FIELD(stranded), SF_FIELD(done_before),
                             SF_FIELD(other_records), SF_FIELD(freed), SF_FIELD(damage)});
}

py::object to_python(const Redriven::Route& from) {
    return make("Route", {SF_FIELD(key), SF_FIELD(subscription), SF_FIELD(letters)});
}

py::object to_python(const Repaired& from) {
    return make("Repaired", {SF_FIELD(saved_records), SF_FIELD(lost), SF_FIELD(perhaps_lost),
                             SF_FIELD(unplaced_records), SF_FIELD(lost_state_changes)});
}

py::object to_python(const ReplicaStatus& from) {
    return make("ReplicaStatus", {SF_FIELD(restorable), SF_FIELD(behind), SF_FIELD(behind_bytes),
                                  SF_FIELD(shipped_bytes), SF_FIELD(failure)});
}

py::object to_python(const Restorable& from) {
    return make("Restorable", {SF_FIELD(spans), SF_FIELD(damage)});
}

py::object to_python(const Restorable::Span& from) {
    return make("Span", {SF_FIELD(timeline), SF_FIELD(first), SF_FIELD(last)});
}

py::object to_python(const Restored& from) {
    return make("Restored", {SF_FIELD(moment), SF_FIELD(warnings), SF_FIELD(damage)});
}

py::object to_python(const Retention& from) {
    return make("Retention", {SF_FIELD(max_bytes), SF_FIELD(max_age), SF_FIELD(consumed),
                              SF_FIELD(discard_unread)});
}

py::object to_python(const RetentionPolicies& from) {
    return make("RetentionPolicies", {SF_FIELD(file), SF_FIELD(keys), SF_FIELD(dead_letter_keys)});
}

py::object to_python(const SubscriptionInfo& from) {
    return make("SubscriptionInfo",
                {SF_FIELD(name), SF_FIELD(key), SF_FIELD(lag), SF_FIELD(waiting_retries),
                 SF_FIELD(settled), SF_FIELD(oldest_needed), SF_FIELD(running), SF_FIELD(paused)});
}

py::object to_python(const SubscriptionStats& from) {
    return make("SubscriptionStats", {SF_FIELD(name),
                                      SF_FIELD(key),
                                      SF_FIELD(state),
                                      SF_FIELD(error),
                                      SF_FIELD(acked),
                                      SF_FIELD(dropped),
                                      SF_FIELD(retried),
                                      SF_FIELD(dead_lettered),
                                      SF_FIELD(discarded),
                                      SF_FIELD(postponed),
                                      SF_FIELD(exceptions),
                                      SF_FIELD(undecodable),
                                      SF_FIELD(timeouts),
                                      SF_FIELD(lost),
                                      SF_FIELD(refused),
                                      SF_FIELD(lag),
                                      SF_FIELD(waiting_retries),
                                      SF_FIELD(in_flight),
                                      SF_FIELD(handler_calls),
                                      SF_FIELD(handler_time),
                                      SF_FIELD(reruns)});
}

py::object to_python(const TestDelivery& from) {
    return make("TestDelivery", {SF_FIELD(subscription),
                                 {"record", to_python(from.message)},
                                 SF_FIELD(attempt),
                                 SF_FIELD(outcome),
                                 SF_FIELD(elapsed)});
}

py::object to_python(const Trace& from) {
    return make("Trace", {SF_FIELD(id), SF_FIELD(records), SF_FIELD(standings), SF_FIELD(damage)});
}

py::object to_python(const TracedRecord& from) {
    return make("TracedRecord", {SF_FIELD(kind), SF_FIELD(key), SF_FIELD(sequence),
                                 SF_FIELD(timestamp), SF_FIELD(deliver_at), SF_FIELD(subscription),
                                 SF_FIELD(attempts), SF_FIELD(reason), SF_FIELD(error)});
}

py::object to_python(const Unsubscribed& from) {
    return make("Unsubscribed", {SF_FIELD(key), SF_FIELD(lag), SF_FIELD(cancelled_retries)});
}

py::object to_python(const Verified& from) {
    return make("Verified", {SF_FIELD(frames), SF_FIELD(blocks), SF_FIELD(records),
                             SF_FIELD(torn_tail_bytes), SF_FIELD(damage)});
}

py::object to_python(const WaitingMessage& from) {
    return make("WaitingMessage",
                {SF_FIELD(subscription), SF_FIELD(key), SF_FIELD(sequence), SF_FIELD(due),
                 SF_FIELD(attempts), SF_FIELD(reason), SF_FIELD(error)});
}

}  // namespace streamfile::python
