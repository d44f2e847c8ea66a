from iofleet.cli.main import main

main()
