from tensorflow_tenon import _cli

_cli.main()
