from ppce.runs.cli import main

raise SystemExit(main())
