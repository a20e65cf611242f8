"""The released tests that `make released` does not run, by reason: files, `file::function` or one `[case]` of it.

A released test of public behaviour that fails has found a broken promise. It belongs here only if the result that it
expects was wrong and has been corrected on purpose, and then under a reason that says what changed.
"""

LEFT_OUT = {
    "They test internals, or steer the code through internals that are free to change.": [
        "cluster/test_connected.py::test_a_message_that_is_sent_twice_or_is_not_ours_does_no_harm",
        "cluster/test_failures.py::test_no_one_failure_loses_a_write",
        "cluster/test_state.py",
        "collections/test_records.py::test_a_build_gets_past_a_writer_that_spoils_every_large_step",
        "collections/test_records.py::test_a_build_outlives_its_process",
        "collections/test_records.py::test_verify_compares_records_and_indexes_both_ways",
        "collections/test_search.py::test_latin_text_gives_the_same_words_alone_and_beside_another_script",
        "compaction/test_compaction.py::test_policy",
        "compaction/test_compaction.py::test_processes_too_short_lived_to_merge_still_keep_the_files_few",
        "compaction/test_compaction.py::test_the_policy_bounds_files_and_rewriting",
        "meta/test_catalog.py::test_the_map_grows_and_shrinking_catalogs_reopen",
        "safety/test_damage.py::test_a_missing_file_is_never_taken_for_an_empty_one",
        "safety/test_damage.py::test_an_opening_that_fails_leaves_no_thread_at_work",
        "safety/test_damage.py::test_flips_and_truncations_give_the_right_answer_or_an_error",
        "safety/test_full_disk.py::test_a_background_failure_reaches_the_log_and_the_next_caller",
        "safety/test_full_disk.py::test_a_writer_that_outruns_flushing_waits",
        "safety/test_full_disk.py::test_the_call_raises_reads_go_on_and_writes_resume",
        "safety/test_fuzz.py",
        "safety/test_kills.py::test_killed_readers_do_not_use_up_anything",
        "safety/test_power_loss.py",
        "safety/test_processes.py::test_an_orphan_does_not_keep_its_killed_parents_locks",
        "service/test_routes.py::test_a_slow_search_leaves_the_event_loop",
        "shards/test_reshard.py::test_a_reshard_killed_at_any_step_under_writes_loses_and_repeats_nothing",
        "shards/test_sharded.py::test_a_tenant_opens_only_its_shard",
        "tenancy/test_jobs.py::test_a_job_gets_past_a_writer_that_spoils_every_large_step",
        "tenancy/test_jobs.py::test_tenants_take_turns",
        "tenancy/test_jobs.py::test_the_runner_slows_down_while_others_write",
        "tools/test_bench.py",
    ],
    "It overwrites a random byte with a fixed one, which changes nothing once in 256 runs. Today's copy flips a bit.": [
        "meta/test_catalog.py::test_a_wrong_row_is_noticed[altered]",
    ],
    "They take format 2 for one that is yet to come. Today's copies use the next number.": [
        "meta/test_catalog.py::test_a_newer_format_is_refused_and_nothing_changes",
    ],
    "It spells out a range in format 1, which is still read but no longer written. Today's copy has format 2.": [
        "test_docs.py::test_the_worked_example_is_what_the_writer_writes",
    ],
    "A transaction whose logs had been flushed always conflicted. Now it does only if what it read has changed.": [
        "engine/test_transactions.py::test_exactly_the_changes_to_what_was_read_conflict[load-True]",
        "engine/test_transactions.py::test_other_conflicts[lost history]",
    ],
    "It expects a connected store to refuse jobs, backups, access keys and rates, which it now offers.": [
        "cluster/test_connected.py::test_what_is_left_out_says_so",
    ],
    "They test the released source tree, and not the code that is installed.": [
        "test_docs.py::test_links_lead_somewhere",
        "test_packaging.py",
    ],
}
