AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: evenkeel, a DynamoDB data layer that survives hot keys

# `evenkeel dev` runs the tables, routes, triggers and schedules of this same file.

Parameters:
  JwtIssuer:
    Description: Your own token issuer's URL. Leave it empty, and the stack creates a Cognito user pool.
    Type: String
    Default: ""
    AllowedPattern: "(https://.+)?"
  JwtAudience:
    Description: The audience of your own issuer's tokens.
    Type: String
    Default: ""
  RequiredScope:
    Description: A scope that every token must have, which keeps ID tokens out. Empty requires none.
    Type: String
    Default: aws.cognito.signin.user.admin
  UserClaim:
    Description: The claim that holds the user's id. Users must not be able to change it.
    Type: String
    Default: sub
    MinLength: 1
  GroupsClaim:
    Description: The claim that lists the caller's groups. Users must not be able to change it.
    Type: String
    Default: cognito:groups
    AllowedPattern: "(?!custom:).+"
    ConstraintDescription: must not be a Cognito custom attribute, which users can write
  OperatorGroup:
    Description: The group that may do anything.
    Type: String
    Default: operators
    AllowedPattern: '\S+'
  ReaderGroup:
    Description: The group that may GET anything.
    Type: String
    Default: readers
    AllowedPattern: '\S+'
  BackendOnly:
    Description: Turn end users' tokens away, so that only operators, readers and devices get in.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  CorsOrigins:
    Description: The web origins that may call the API, separated by commas. Empty allows none.
    Type: String
    Default: ""
  RequestsPerSecond:
    Description: The throttle of each route.
    Type: Number
    Default: 1000
    MinValue: 1
  LikeLifetime:
    Description: How long a like lasts.
    Type: String
    Default: 90d
    AllowedPattern: "[0-9]{1,6}[smhd]"
    ConstraintDescription: must be a duration such as 30s, 5m, 1h or 90d
  ReadingRetention:
    Description: How long a reading stays in DynamoDB before it moves to S3.
    Type: String
    Default: 90d
    AllowedPattern: "[0-9]{1,6}[smhd]"
    ConstraintDescription: must be a duration such as 30s, 5m, 1h or 90d
  CacheLifetime:
    Description: How long like lists and catalog reads may be served from memory. 0s is off.
    Type: String
    Default: 0s
    AllowedPattern: "[0-9]{1,6}[smhd]"
    ConstraintDescription: must be a duration such as 30s, 5m, 1h or 90d
  ShardHold:
    Description: The least time before a shard count is lowered.
    Type: String
    Default: 5m
    AllowedPattern: "[0-9]{1,6}[smhd]"
    ConstraintDescription: must be a duration such as 30s, 5m, 1h or 90d
  ShardCap:
    Description: The most shards that one key can have.
    Type: Number
    Default: 64
    MinValue: 1
    MaxValue: 256
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365, 731]

Rules:
  OwnIssuerNeedsAudience:
    RuleCondition: !Not [!Equals [!Ref JwtIssuer, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref JwtAudience, ""]]
        AssertDescription: Give JwtAudience together with JwtIssuer.

Conditions:
  UsesCognito: !Equals [!Ref JwtIssuer, ""]
  HasScope: !Not [!Equals [!Ref RequiredScope, ""]]
  HasCors: !Not [!Equals [!Ref CorsOrigins, ""]]

Globals:
  Function:
    CodeUri: crates/functions
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    LoggingConfig: {LogGroup: !Ref FunctionLogs}
    Environment:
      Variables:
        STACK_NAME: !Ref AWS::StackName
        LIKE_TABLE: !Ref LikeTable
        MATCH_TABLE: !Ref MatchTable
        DATA_TABLE: !Ref DataTable
        SHARD_TABLE: !Ref ShardTable
        CATALOG_TABLE: !Ref CatalogTable
        ARCHIVE_BUCKET: !Ref ArchiveBucket
        SET_ASIDE_BUCKET: !Ref SetAsideBucket
        LIKE_LIFETIME: !Ref LikeLifetime
        READING_RETENTION: !Ref ReadingRetention
        CACHE_LIFETIME: !Ref CacheLifetime
        SHARD_HOLD: !Ref ShardHold
        SHARD_CAP: !Ref ShardCap
        USER_CLAIM: !Ref UserClaim
        GROUPS_CLAIM: !Ref GroupsClaim
        OPERATOR_GROUP: !Ref OperatorGroup
        READER_GROUP: !Ref ReaderGroup
        BACKEND_ONLY: !Ref BackendOnly
        # Leases and delayed deletes rely on this being longer than every function's Timeout.
        GRACE_PERIOD: 10m

Resources:
  # ---- Storage ----

  # Likes and blocks.
  LikeTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      SSESpecification: {SSEEnabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: reverse_pk, AttributeType: S}
        - {AttributeName: reverse_sk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: reverse
          KeySchema: [{AttributeName: reverse_pk, KeyType: HASH}, {AttributeName: reverse_sk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      StreamSpecification: {StreamViewType: NEW_IMAGE}

  # Matches. The stream is for users' own consumers.
  MatchTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      SSESpecification: {SSEEnabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: left_pk, AttributeType: S}
        - {AttributeName: left_sk, AttributeType: S}
        - {AttributeName: right_pk, AttributeType: S}
        - {AttributeName: right_sk, AttributeType: S}
        - {AttributeName: pending_pk, AttributeType: S}
        - {AttributeName: pending_sk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}]
      GlobalSecondaryIndexes:
        - IndexName: left
          KeySchema: [{AttributeName: left_pk, KeyType: HASH}, {AttributeName: left_sk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
        - IndexName: right
          KeySchema: [{AttributeName: right_pk, KeyType: HASH}, {AttributeName: right_sk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
        - IndexName: pending
          KeySchema: [{AttributeName: pending_pk, KeyType: HASH}, {AttributeName: pending_sk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
      StreamSpecification: {StreamViewType: NEW_AND_OLD_IMAGES}

  # Readings, until they expire to the archive.
  DataTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      SSESpecification: {SSEEnabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      StreamSpecification: {StreamViewType: OLD_IMAGE}

  # Devices, shard records, archived days, and work that is due.
  ShardTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      SSESpecification: {SSEEnabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: owner_pk, AttributeType: S}
        - {AttributeName: owner_sk, AttributeType: S}
        - {AttributeName: due_pk, AttributeType: S}
        - {AttributeName: due_sk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: owner
          KeySchema: [{AttributeName: owner_pk, KeyType: HASH}, {AttributeName: owner_sk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
        - IndexName: due
          KeySchema: [{AttributeName: due_pk, KeyType: HASH}, {AttributeName: due_sk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}

  # Books and videos.
  CatalogTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      SSESpecification: {SSEEnabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: type_pk, AttributeType: S}
        - {AttributeName: type_sk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}]
      GlobalSecondaryIndexes:
        - IndexName: by_type
          KeySchema: [{AttributeName: type_pk, KeyType: HASH}, {AttributeName: type_sk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}

  # Expired readings, and the match digests.
  ArchiveBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          # Smaller objects cost more in a colder class, and by 30 days a day's objects are compacted.
          - Id: cool-large-readings
            Status: Enabled
            Prefix: readings/
            ObjectSizeGreaterThan: 131072
            Transitions: [{StorageClass: INTELLIGENT_TIERING, TransitionInDays: 30}]
          # Digests name users, and erasure does not rewrite them.
          - Id: expire-digests
            Status: Enabled
            Prefix: matches/
            ExpirationInDays: 30

  ArchiveBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref ArchiveBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt ArchiveBucket.Arn, !Sub "${ArchiveBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  # Stream batches that failed. Nothing expires here: it may be a reading's only copy.
  SetAsideBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  SetAsideBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref SetAsideBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt SetAsideBucket.Arn, !Sub "${SetAsideBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  # ---- Functions ----
  # A role that reads objects may also list their bucket, or S3 answers 403 for a deleted one, not 404.

  FunctionLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  LogPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt FunctionLogs.Arn

  ApiFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: api}
    Properties:
      Description: Answers the HTTP API
      Role: !GetAtt ApiRole.Arn
      MemorySize: 1024
      Timeout: 29

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LogPolicy]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:Query
                Resource: !GetAtt LikeTable.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource:
                  - !GetAtt MatchTable.Arn
                  - !GetAtt CatalogTable.Arn
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:BatchWriteItem, dynamodb:Query]
                Resource: !GetAtt DataTable.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:Query]
                Resource: !GetAtt ShardTable.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource:
                  - !Sub "${LikeTable.Arn}/index/reverse"
                  - !Sub "${MatchTable.Arn}/index/left"
                  - !Sub "${MatchTable.Arn}/index/right"
                  - !Sub "${ShardTable.Arn}/index/owner"
                  - !Sub "${CatalogTable.Arn}/index/by_type"
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource: !GetAtt ArchiveBucket.Arn
              - Effect: Allow
                Action: [s3:GetObject]
                Resource: !Sub "${ArchiveBucket.Arn}/readings/*"

  MatcherFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: matcher}
    Properties:
      Description: Turns opposite likes into matches
      Role: !GetAtt MatcherRole.Arn
      MemorySize: 256
      Timeout: 60
      Events:
        Likes:
          Type: DynamoDB
          Properties:
            Stream: !GetAtt LikeTable.StreamArn
            StartingPosition: TRIM_HORIZON
            BatchSize: 100
            FunctionResponseTypes: [ReportBatchItemFailures]
            BisectBatchOnFunctionError: true
            MaximumRetryAttempts: 100
            MaximumRecordAgeInSeconds: 21600
            MetricsConfig: {Metrics: [EventCount]}
            DestinationConfig:
              OnFailure: {Type: S3, Destination: !GetAtt SetAsideBucket.Arn}
            FilterCriteria:
              Filters:
                - Pattern: '{"dynamodb":{"NewImage":{"type":{"S":["like"]}}}}'

  MatcherRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LogPolicy]
      Policies:
        - PolicyName: matcher
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:ConditionCheckItem]
                Resource: !GetAtt LikeTable.Arn
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: !GetAtt MatchTable.Arn
              - Effect: Allow
                Action:
                  - dynamodb:DescribeStream
                  - dynamodb:GetRecords
                  - dynamodb:GetShardIterator
                  - dynamodb:ListStreams
                Resource: !GetAtt LikeTable.StreamArn
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource: !GetAtt SetAsideBucket.Arn
              - Effect: Allow
                Action: [s3:PutObject]
                Resource: !Sub "${SetAsideBucket.Arn}/*"

  ArchiverFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: archiver}
    Properties:
      Description: Writes expired readings to S3
      Role: !GetAtt ArchiverRole.Arn
      MemorySize: 512
      Timeout: 300
      Events:
        Expiries:
          Type: DynamoDB
          Properties:
            Stream: !GetAtt DataTable.StreamArn
            StartingPosition: TRIM_HORIZON
            BatchSize: 5000
            # Fewer, larger objects. It adds to the time that a moving reading is in neither tier.
            MaximumBatchingWindowInSeconds: 60
            FunctionResponseTypes: [ReportBatchItemFailures]
            BisectBatchOnFunctionError: true
            MaximumRetryAttempts: 100
            MaximumRecordAgeInSeconds: 21600
            MetricsConfig: {Metrics: [EventCount]}
            DestinationConfig:
              OnFailure: {Type: S3, Destination: !GetAtt SetAsideBucket.Arn}
            FilterCriteria:
              Filters:
                - Pattern: '{"userIdentity":{"type":["Service"],"principalId":["dynamodb.amazonaws.com"]}}'

  ArchiverRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LogPolicy]
      Policies:
        - PolicyName: archiver
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !GetAtt ShardTable.Arn
              - Effect: Allow
                Action: [s3:PutObject]
                Resource: !Sub "${ArchiveBucket.Arn}/readings/*"
              - Effect: Allow
                Action:
                  - dynamodb:DescribeStream
                  - dynamodb:GetRecords
                  - dynamodb:GetShardIterator
                  - dynamodb:ListStreams
                Resource: !GetAtt DataTable.StreamArn
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource: !GetAtt SetAsideBucket.Arn
              - Effect: Allow
                Action: [s3:PutObject]
                Resource: !Sub "${SetAsideBucket.Arn}/*"

  RebalancerFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: rebalancer}
    Properties:
      Description: Lowers the shard counts of quiet keys
      Role: !GetAtt RebalancerRole.Arn
      MemorySize: 256
      Timeout: 60
      Events:
        Timer: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}

  RebalancerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LogPolicy]
      Policies:
        - PolicyName: rebalancer
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt ShardTable.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource:
                  - !Sub "${ShardTable.Arn}/index/due"
                  - !GetAtt DataTable.Arn
                  - !Sub "${LikeTable.Arn}/index/reverse"

  CompactorFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: compactor}
    Properties:
      Description: Merges small archive objects
      Role: !GetAtt CompactorRole.Arn
      MemorySize: 512
      Timeout: 300
      Events:
        Timer: {Type: Schedule, Properties: {Schedule: rate(5 minutes)}}

  CompactorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LogPolicy]
      Policies:
        - PolicyName: compactor
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:DeleteItem
                  - dynamodb:BatchWriteItem
                  - dynamodb:Query
                Resource: !GetAtt ShardTable.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource: !Sub "${ShardTable.Arn}/index/due"
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource: !GetAtt ArchiveBucket.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub "${ArchiveBucket.Arn}/readings/*"

  PurgerFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: purger}
    Properties:
      Description: Deletes deleted devices' readings
      Role: !GetAtt PurgerRole.Arn
      MemorySize: 256
      Timeout: 60
      Events:
        Timer: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}

  PurgerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LogPolicy]
      Policies:
        - PolicyName: purger
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:DeleteItem
                  - dynamodb:BatchWriteItem
                  - dynamodb:Query
                Resource: !GetAtt ShardTable.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource: !Sub "${ShardTable.Arn}/index/due"
              - Effect: Allow
                Action: [dynamodb:BatchWriteItem, dynamodb:Query]
                Resource: !GetAtt DataTable.Arn
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource: !GetAtt ArchiveBucket.Arn
              - Effect: Allow
                Action: [s3:DeleteObject]
                Resource: !Sub "${ArchiveBucket.Arn}/readings/*"

  EraserFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: eraser}
    Properties:
      Description: Finishes erasing users' dating data
      Role: !GetAtt EraserRole.Arn
      MemorySize: 256
      Timeout: 60
      Events:
        Timer: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}

  EraserRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LogPolicy]
      Policies:
        - PolicyName: eraser
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt ShardTable.Arn
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:Query
                Resource: !GetAtt LikeTable.Arn
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt MatchTable.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource:
                  - !Sub "${ShardTable.Arn}/index/due"
                  - !Sub "${LikeTable.Arn}/index/reverse"
                  - !Sub "${MatchTable.Arn}/index/left"
                  - !Sub "${MatchTable.Arn}/index/right"

  DigestFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: digest}
    Properties:
      Description: Writes new matches to S3
      Role: !GetAtt DigestRole.Arn
      MemorySize: 256
      Timeout: 300
      Events:
        Timer: {Type: Schedule, Properties: {Schedule: rate(1 hour)}}

  DigestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref LogPolicy]
      Policies:
        - PolicyName: digest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !GetAtt MatchTable.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource: !Sub "${MatchTable.Arn}/index/pending"
              - Effect: Allow
                Action: [s3:PutObject]
                Resource: !Sub "${ArchiveBucket.Arn}/matches/*"

  # ---- Sign-in ----

  # Only an administrator creates users, and only an administrator can put one in a group.
  UserPool:
    Type: AWS::Cognito::UserPool
    Condition: UsesCognito
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      AdminCreateUserConfig: {AllowAdminCreateUserOnly: true}
      Policies:
        PasswordPolicy: {MinimumLength: 12}

  UserPoolClient:
    Type: AWS::Cognito::UserPoolClient
    Condition: UsesCognito
    Properties:
      UserPoolId: !Ref UserPool
      ExplicitAuthFlows: [ALLOW_USER_SRP_AUTH, ALLOW_ADMIN_USER_PASSWORD_AUTH, ALLOW_REFRESH_TOKEN_AUTH]
      PreventUserExistenceErrors: ENABLED

  Operators:
    Type: AWS::Cognito::UserPoolGroup
    Condition: UsesCognito
    Properties: {UserPoolId: !Ref UserPool, GroupName: !Ref OperatorGroup}

  Readers:
    Type: AWS::Cognito::UserPoolGroup
    Condition: UsesCognito
    Properties: {UserPoolId: !Ref UserPool, GroupName: !Ref ReaderGroup}

  Authorizer:
    Type: AWS::ApiGatewayV2::Authorizer
    Properties:
      ApiId: !Ref HttpApi
      Name: token
      AuthorizerType: JWT
      IdentitySource: [$request.header.Authorization]
      JwtConfiguration:
        Issuer: !If
          - UsesCognito
          - !Sub https://cognito-idp.${AWS::Region}.${AWS::URLSuffix}/${UserPool}
          - !Ref JwtIssuer
        Audience: [!If [UsesCognito, !Ref UserPoolClient, !Ref JwtAudience]]

  # ---- HTTP API ----

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP
      CorsConfiguration: !If
        - HasCors
        - AllowOrigins: !Split [",", !Ref CorsOrigins]
          AllowMethods: [GET, PUT, POST, DELETE]
          AllowHeaders: [authorization, cache-control, content-encoding, content-type]
          ExposeHeaders: [retry-after]
          MaxAge: 3600
        - !Ref AWS::NoValue

  AccessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  Stage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref HttpApi
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref RequestsPerSecond
        ThrottlingBurstLimit: !Ref RequestsPerSecond
      AccessLogSettings:
        DestinationArn: !GetAtt AccessLogs.Arn
        Format: >-
          {"gateway_request_id":"$context.requestId","time":"$context.requestTime","route":"$context.routeKey",
          "status":"$context.status","latency_ms":"$context.responseLatency","ip":"$context.identity.sourceIp"}

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ApiFunction.Arn
      PayloadFormatVersion: "2.0"

  ApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref ApiFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  HealthRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: "GET /healthz"
      Target: !Sub integrations/${ApiIntegration}

  OpenApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: "GET /openapi.json"
      Target: !Sub integrations/${ApiIntegration}

  # The function checks the device's key.
  IngestRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: "POST /v1/ingest/{device}"
      Target: !Sub integrations/${ApiIntegration}

  # One route for each method, because ANY would put CORS preflights behind the authorizer.
  GetRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: "GET /v1/{proxy+}"
      Target: !Sub integrations/${ApiIntegration}
      AuthorizationType: JWT
      AuthorizerId: !Ref Authorizer
      AuthorizationScopes: !If [HasScope, [!Ref RequiredScope], !Ref AWS::NoValue]

  PutRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: "PUT /v1/{proxy+}"
      Target: !Sub integrations/${ApiIntegration}
      AuthorizationType: JWT
      AuthorizerId: !Ref Authorizer
      AuthorizationScopes: !If [HasScope, [!Ref RequiredScope], !Ref AWS::NoValue]

  PostRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: "POST /v1/{proxy+}"
      Target: !Sub integrations/${ApiIntegration}
      AuthorizationType: JWT
      AuthorizerId: !Ref Authorizer
      AuthorizationScopes: !If [HasScope, [!Ref RequiredScope], !Ref AWS::NoValue]

  DeleteRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: "DELETE /v1/{proxy+}"
      Target: !Sub integrations/${ApiIntegration}
      AuthorizationType: JWT
      AuthorizerId: !Ref Authorizer
      AuthorizationScopes: !If [HasScope, [!Ref RequiredScope], !Ref AWS::NoValue]

  # ---- Monitoring ----

  AlarmTopic:
    Type: AWS::SNS::Topic

  MatcherLagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Matches are over five minutes late.
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions: [{Name: FunctionName, Value: !Ref MatcherFunction}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 300000
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ArchiverLagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Expired readings have been in neither tier for over 15 minutes.
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions: [{Name: FunctionName, Value: !Ref ArchiverFunction}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900000
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  MatcherSetAsideAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda set aside a batch of likes. Fix the cause, then run evenkeel replay.
      Namespace: AWS/Lambda
      MetricName: OnFailureDestinationDeliveredEventCount
      Dimensions: [{Name: EventSourceMappingUUID, Value: !Ref MatcherFunctionLikes}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ArchiverSetAsideAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda set aside expired readings. Fix the cause, then run evenkeel replay.
      Namespace: AWS/Lambda
      MetricName: OnFailureDestinationDeliveredEventCount
      Dimensions: [{Name: EventSourceMappingUUID, Value: !Ref ArchiverFunctionExpiries}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  UnreadableRecordAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A stream record was unreadable, and is in the set-aside bucket.
      Namespace: evenkeel
      MetricName: SetAside
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Throttling has lasted 15 minutes, so more shards are not curing it.
      Namespace: evenkeel
      MetricName: Throttles
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 100
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ShardCapAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A key needs more shards than ShardCap allows.
      Namespace: evenkeel
      MetricName: ShardCapReached
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ServerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Over 1% of requests get a 5xx.
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref HttpApi}]
      Statistic: Average
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.01
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
            ["AWS/ApiGateway", "Count", "ApiId", "${HttpApi}"],
            ["AWS/ApiGateway", "4xx", "ApiId", "${HttpApi}"],
            ["AWS/ApiGateway", "5xx", "ApiId", "${HttpApi}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Latency, p99", "region": "${AWS::Region}", "stat": "p99", "period": 60, "metrics": [
            ["AWS/ApiGateway", "Latency", "ApiId", "${HttpApi}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Sharding", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
            ["evenkeel", "Throttles", "Stack", "${AWS::StackName}"],
            ["evenkeel", "ShardRaises", "Stack", "${AWS::StackName}"],
            ["evenkeel", "ShardLowerings", "Stack", "${AWS::StackName}"],
            ["evenkeel", "ShardCapReached", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Stream lag", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
            ["AWS/Lambda", "IteratorAge", "FunctionName", "${MatcherFunction}"],
            ["AWS/Lambda", "IteratorAge", "FunctionName", "${ArchiverFunction}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Work done", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
            ["evenkeel", "Matches", "Stack", "${AWS::StackName}"],
            ["evenkeel", "ReadingsArchived", "Stack", "${AWS::StackName}"],
            ["evenkeel", "ObjectsCompacted", "Stack", "${AWS::StackName}"],
            ["evenkeel", "SetAside", "Stack", "${AWS::StackName}"],
            ["evenkeel", "CacheHits", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
            ["AWS/Lambda", "Errors", "FunctionName", "${ApiFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${MatcherFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${ArchiverFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${RebalancerFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${CompactorFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${PurgerFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${EraserFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${DigestFunction}"]]}}
        ]}

Outputs:
  ApiUrl:
    Value: !GetAtt HttpApi.ApiEndpoint
  LikeTableName:
    Value: !Ref LikeTable
  MatchTableName:
    Value: !Ref MatchTable
  DataTableName:
    Value: !Ref DataTable
  ShardTableName:
    Value: !Ref ShardTable
  CatalogTableName:
    Value: !Ref CatalogTable
  ArchiveBucketName:
    Value: !Ref ArchiveBucket
  SetAsideBucketName:
    Value: !Ref SetAsideBucket
  MatchStreamArn:
    Description: For your own consumers, such as notifications.
    Value: !GetAtt MatchTable.StreamArn
    Export: {Name: !Sub "${AWS::StackName}-MatchStreamArn"}
  AlarmTopicArn:
    Description: Subscribe to it to hear of alarms.
    Value: !Ref AlarmTopic
  UserPoolId:
    Condition: UsesCognito
    Value: !Ref UserPool
  UserPoolClientId:
    Condition: UsesCognito
    Value: !Ref UserPoolClient
  Settings:
    Description: What evenkeel replay and evenkeel reconcile take as --settings.
    Value: !Sub >-
      {"STACK_NAME":"${AWS::StackName}","LIKE_TABLE":"${LikeTable}","MATCH_TABLE":"${MatchTable}",
      "DATA_TABLE":"${DataTable}","SHARD_TABLE":"${ShardTable}","CATALOG_TABLE":"${CatalogTable}",
      "ARCHIVE_BUCKET":"${ArchiveBucket}","SET_ASIDE_BUCKET":"${SetAsideBucket}"}
