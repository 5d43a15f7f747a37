AWSTemplateFormatVersion: "2010-09-09"
Description: Sends JSON that devices publish to AWS IoT Core on to an evenkeel stack

# Deploy it beside the stack, once for each user. docs/mqtt.md has the command.

Parameters:
  InfluxUrl:
    Description: The evenkeel stack's output of this name.
    Type: String
    AllowedPattern: "https://[^/]+(/api)?"
  AlarmTopicArn:
    Description: The evenkeel stack's output of this name.
    Type: String
    AllowedPattern: "arn:.+"
  WriteKey:
    Description: A write key of the user who is to own the devices.
    Type: String
    NoEcho: true
    AllowedPattern: "ekw_.+"
  Topic:
    Description: The topics of this user's devices, such as ann/+/telemetry. A rule sees all users' messages, so there is no default.
    Type: String
    AllowedPattern: "[^']+"
  Device:
    Description: The IoT SQL expression that gives a message's device, such as topic(2).
    Type: String
    Default: clientid()
    MinLength: 1
  Measurement:
    Description: What each field's name starts with.
    Type: String
    Default: mqtt
    AllowedPattern: "[^_].*"
  Timestamp:
    Description: The unit of each message's integer "timestamp", or arrival if messages have none.
    Type: String
    Default: ms
    AllowedValues: [s, ms, us, ns, arrival]

Conditions:
  UsesArrival: !Equals [!Ref Timestamp, arrival]

Resources:
  Secret:
    Type: AWS::SecretsManager::Secret
    Properties:
      SecretString: !Ref WriteKey

  Destination:
    Type: AWS::IoT::TopicRuleDestination
    Properties:
      InfluxDBProperties:
        # The host alone, because AWS does not say that an endpoint may have a path.
        Endpoint: !Join ["", ["https://", !Select [2, !Split ["/", !Ref InfluxUrl]]]]
        InfluxDBVersion: V2
        SecretId: !Ref Secret

  Rule:
    Type: AWS::IoT::TopicRule
    Properties:
      TopicRulePayload:
        AwsIotSqlVersion: "2016-03-23"
        Sql: !If
          - UsesArrival
          - !Sub SELECT *, timestamp() AS timestamp FROM '${Topic}'
          - !Sub SELECT * FROM '${Topic}'
        Actions:
          - InfluxDB:
              DestinationArn: !GetAtt Destination.Arn
              RoleArn: !GetAtt RuleRole.Arn
              # The action needs these two, and evenkeel ignores them.
              Organization: any
              DatabaseName: any
              TableName: !Ref Measurement
              Tags:
                device: !Join ["", ["${", !Ref Device, "}"]]
              TimestampUnit: !If [UsesArrival, ms, !Ref Timestamp]
              # Devices that arrive in one request are stored together, which costs far less.
              BatchConfig: {BatchAcrossTopics: true, MaxBatchOpenMs: 1000, MaxBatchSize: 500, MaxBatchSizeBytes: 131072}
        ErrorAction:
          S3:
            BucketName: !Ref FailedBucket
            Key: "${timestamp()}-${newuuid()}.json"
            RoleArn: !GetAtt RuleRole.Arn

  RuleRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: iot.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}
      Policies:
        - PolicyName: rule
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref Secret}
              - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${FailedBucket.Arn}/*"}

  # Messages that could not be stored, with the cause. Nothing expires here: it is their only copy.
  FailedBucket:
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

  FailedBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref FailedBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt FailedBucket.Arn, !Sub "${FailedBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  # A query, so that it needs no name for the action's type.
  FailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub MQTT messages could not be stored. They are in the bucket ${FailedBucket}, with the cause.
      Metrics:
        - Id: failures
          Expression: !Sub SELECT SUM(Failure) FROM "AWS/IoT" WHERE RuleName = '${Rule}'
          Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopicArn]

  UnreadableAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: MQTT messages were not JSON, and were not stored.
      Namespace: AWS/IoT
      MetricName: ParseError
      Dimensions: [{Name: RuleName, Value: !Ref Rule}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopicArn]

Outputs:
  RuleName:
    Description: For Basic Ingest, publish to $aws/rules/ followed by this and the topic.
    Value: !Ref Rule
  FailedBucketName:
    Value: !Ref FailedBucket
