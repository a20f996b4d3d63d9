from ppce.cli.main import main

raise SystemExit(main())
