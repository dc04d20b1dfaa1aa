// An invoicing service in C.
//
//   invoicing ship FILE COUNT   appends that many shipments, and marks the end of the stream
//   invoicing run FILE          makes one invoice for each shipment, until the end of the stream
//   invoicing show FILE         prints the invoices
//
// `run` may be killed at any moment and started again. Each shipment still gets one invoice, and
// the invoices are numbered without a gap, because both land in the commit that acks the shipment.

#include <streamfile/streamfile.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Ends the program if the status is an error, and otherwise returns it.
static sf_status check(sf_status status) {
    if (status >= 0) return status;
    fprintf(stderr, "invoicing: %s\n", sf_last_error());
    exit(1);
}

static void ship(sf_store* store, unsigned long count) {
    sf_batch* batch;
    check(sf_batch_new(&batch));
    for (unsigned long id = 1; id <= count; ++id) {
        char body[40];
        snprintf(body, sizeof body, "{\"id\":%lu}", id);
        const sf_new_record shipment = {
            .struct_size = sizeof shipment, .key = "shipments", .payload = sf_text(body)};
        check(sf_batch_add(batch, &shipment));
    }
    check(sf_commit(store, batch, NULL, 0));
    sf_batch_free(batch);
    check(sf_mark_end_of_stream(store));
}

// Publishes the invoice of one shipment, with the next number.
static void invoice(sf_message* shipment) {
    char* stored;
    uint64_t last = 0;
    if (check(sf_message_get(shipment, "last-invoice", &stored, NULL)) == SF_OK) {
        last = strtoull(stored, NULL, 10);
        free(stored);
    }
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, last + 1);
    check(sf_message_set(shipment, "last-invoice", sf_text(number), 0));

    const sf_header header = {sf_text("number"), sf_text(number)};
    const sf_new_record record = {.struct_size = sizeof record,
                                  .key = "invoices",
                                  .payload = sf_message_record(shipment)->payload,
                                  .headers = &header,
                                  .header_count = 1};
    check(sf_publish(shipment, &record));
}

static void run(sf_store* store) {
    sf_subscription* shipments;
    check(sf_subscribe(store, "shipments", "invoicing", NULL, &shipments));
    sf_message* shipment;
    while (check(sf_receive(shipments, SF_FOREVER, &shipment)) == SF_OK) {
        invoice(shipment);
        // After a conflict, someone else has taken the number, and the shipment comes again.
        const sf_status settled = sf_settle(shipment, SF_ACK, 0, NULL);
        if (settled != SF_CONFLICT) check(settled);
    }
    check(sf_subscription_close(shipments));
}

static void show(sf_store* store) {
    sf_reader* reader;
    check(sf_read(store, "invoices", NULL, &reader));
    const sf_record* record;
    while (check(sf_reader_next(reader, 0, &record)) == SF_OK) {
        sf_bytes number;
        if (check(sf_find_header(record, "number", &number)) == SF_NONE) continue;
        printf("invoice %.*s for %.*s\n", (int)number.size, (const char*)number.data,
               (int)record->payload.size, (const char*)record->payload.data);
    }
    sf_reader_free(reader);
}

int main(int argc, char** argv) {
    const bool ships = argc == 4 && strcmp(argv[1], "ship") == 0;
    const bool runs = argc == 3 && strcmp(argv[1], "run") == 0;
    const bool shows = argc == 3 && strcmp(argv[1], "show") == 0;
    char* rest = "";
    const unsigned long count = ships ? strtoul(argv[3], &rest, 10) : 0;
    if ((!ships && !runs && !shows) || *rest != '\0' || count > 1000000) {
        fputs("usage: invoicing ship FILE COUNT | run FILE | show FILE\n", stderr);
        return 2;
    }

    const sf_store_options options = {.struct_size = sizeof options,
                                      .flags = shows ? SF_OPEN_READ_ONLY : 0};
    sf_store* store;
    check(sf_open(argv[2], &options, &store));
    if (ships) ship(store, count);
    if (runs) run(store);
    if (shows) show(store);
    check(sf_close(store));
    return 0;
}
