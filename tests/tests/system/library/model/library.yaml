Resources:
  LibraryTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      AttributeDefinitions:
        - {AttributeName: "Branch", AttributeType: "S"}
        - {AttributeName: "Email", AttributeType: "S"}
        - {AttributeName: "Fine", AttributeType: "N"}
        - {AttributeName: "GSI1PK", AttributeType: "S"}
        - {AttributeName: "GSI1SK", AttributeType: "S"}
        - {AttributeName: "PK", AttributeType: "S"}
        - {AttributeName: "SK", AttributeType: "S"}
        - {AttributeName: "Shelf", AttributeType: "S"}
      KeySchema:
        - {AttributeName: "PK", KeyType: HASH}
        - {AttributeName: "SK", KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: "by-due"
          KeySchema:
            - {AttributeName: "GSI1PK", KeyType: HASH}
            - {AttributeName: "GSI1SK", KeyType: RANGE}
          Projection: {ProjectionType: ALL}
        - IndexName: "by-email"
          KeySchema:
            - {AttributeName: "Email", KeyType: HASH}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: ["Name"]}
        - IndexName: "by-shelf"
          KeySchema:
            - {AttributeName: "Branch", KeyType: HASH}
            - {AttributeName: "Shelf", KeyType: RANGE}
            - {AttributeName: "Fine", KeyType: RANGE}
          Projection: {ProjectionType: ALL}
      LocalSecondaryIndexes:
        - IndexName: "by-fine"
          KeySchema:
            - {AttributeName: "PK", KeyType: HASH}
            - {AttributeName: "Fine", KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: "on", Enabled: true}
