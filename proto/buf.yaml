version: v2
lint:
  use: [STANDARD]
  ignore: [opentelemetry]
breaking:
  use: [FILE]
