from memlog.cli import main

main()
