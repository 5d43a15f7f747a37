# DynamoDB Local, for those who have Docker and accept Amazon's licence for it.
# This project does not run it; docs/testing.md has the commands.
services:
  dynamodb:
    image: amazon/dynamodb-local
    command: -jar DynamoDBLocal.jar -inMemory -sharedDb -disableTelemetry
    ports:
      - 127.0.0.1:8000:8000
