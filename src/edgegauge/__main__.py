from edgegauge.cli.app import main

main()
