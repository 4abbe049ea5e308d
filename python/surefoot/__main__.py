from surefoot._command import main

main()
