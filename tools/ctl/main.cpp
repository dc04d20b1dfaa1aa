#include "tools/ctl/commands.hpp"

int main(int argc, char** argv) {
    using namespace streamfile::tools;
    const Program program{
        .name = "ssctl",
        .summary = "Changes a stream file, also while other processes use it",
        .commands =
            {{"append", "Append a record for each line of standard input",
              R"(echo '{"id":7}' | ssctl append shop.ss --key orders --header trace=a1)",
              run_append},
             {"consume", "Run a command for each message of a key, with retries",
              "ssctl consume shop.ss --key orders --max-attempts 3 "
              "--dead-letter orders.dead -- ./ship.sh",
              run_consume},
             {"redrive", "Send dead letters back to the subscription that gave them up",
              "ssctl redrive shop.ss --key orders.dead --sequence 3,10-20 --dry-run", run_redrive},
             {"pause", "Keep a subscription from calling its handler",
              "ssctl pause shop.ss --name shipping.orders", run_pause},
             {"resume", "Let a subscription go on that was paused",
              "ssctl resume shop.ss --name shipping.orders", run_resume},
             {"waiting", "Hurry or cancel the messages that wait for a subscription",
              "ssctl waiting shop.ss --name shipping.orders --sequence 17 --now",
              run_change_waiting},
             {"seek", "Move a subscription", "ssctl seek shop.ss --name shipping.orders --to 15m",
              run_seek},
             {"unsubscribe", "Remove a subscription that is not running",
              "ssctl unsubscribe shop.ss --name shipping.orders", run_unsubscribe},
             {"state", "Set or erase a value", "ssctl state shop.ss --set settings < settings.json",
              run_set_state},
             {"purge", "Free the records of some keys now, or remove the keys",
              "ssctl purge shop.ss --key 'device.*' --before 30d --dry-run", run_purge},
             {"retain", "Show or replace the policy that says which records are freed",
              "ssctl retain shop.ss --max-bytes 10GiB --max-age 7d", run_retain},
             {"compact", "Rewrite the file so that it holds only what is kept",
              "ssctl compact shop.ss", run_compact},
             {"upgrade", "Rewrite a file of release 1.0 in the newest format",
              "ssctl upgrade shop.ss", run_upgrade},
             {"backup", "Copy the file as it is at one moment, with its subscriptions",
              "ssctl backup shop.ss monday.ss", run_backup},
             {"replicate", "Follow the file, and ship its commits to a folder or a remote",
              "ssctl replicate shop.ss --to rclone:s3:backups/shop --keep 7d", run_replicate},
             {"restore", "Make a new file from a replica, as of any moment, or from a backup",
              "ssctl restore /mnt/replicas/shop shop.ss --at 15m", run_restore},
             {"repair", "Copy all that can be saved from a damaged file, and list the rest",
              "ssctl repair shop.ss repaired.ss", run_repair},
             {"convert", "Copy a SeaStreamer file to a stream file, or the other way",
              "ssctl convert old.ss shop.ss --to streamfile", run_convert}},
    };
    return run_program(program, argc, argv);
}
