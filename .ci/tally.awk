# Counts the tests in the output of `cargo test`, and lists those that were skipped. Cargo counts each of them as
# passed, since a test can only find out as it runs that it lacks something.

/^ *(Running|Doc-tests) / { suite++ }

# The line may follow the unfinished one of another test, and a test may lack several things.
match($0, /skipped [^ ]+: /) && !seen[suite, substr($0, RSTART, RLENGTH)]++ {
  print substr($0, RSTART)
  lacking++
}

/^test result: / { passed += $4; failed += $6; ignored += $8 }

END { printf "Rust: %d passed, %d failed, %d skipped\n", passed - lacking, failed, ignored + lacking }
